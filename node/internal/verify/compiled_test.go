package verify

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestCargo(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "cargo")
	crate := func(version string) (served files, entry string) {
		packed := tarballOf(t, files{
			"two-" + version + "/Cargo.toml": "[package]\nname = \"two\"\nversion = \"" + version + "\"\nedition = \"2021\"\n",
			"two-" + version + "/src/lib.rs": "pub const VERSION: &str = \"" + version + "\";\n",
		})
		return files{"/crates/two/" + version + "/download": packed},
			fmt.Sprintf(`{"name": "two", "vers": %q, "deps": [], "features": {}, "cksum": "%x"}`+"\n", version, sha256.Sum256([]byte(packed)))
	}
	old, oldEntry := crate("1.0.0")
	server := registry(t, old.with(files{"/config.json": `{"dl": "{url}/crates"}`, "/3/t/two": oldEntry}))
	const library = "pub fn value() -> i32 { 1 }\n\n#[test]\nfn is_one() {\n    assert_eq!((value(), two::VERSION), (1, \"1.0.0\"));\n}\n"
	head := byHand(t, files{
		".cargo/config.toml": "[source.crates-io]\nreplace-with = \"own\"\n\n[source.own]\nregistry = \"sparse+" + server.URL + "/\"\n",
		"Cargo.toml":         "[workspace]\nmembers = [\"core\"]\nresolver = \"2\"\n",
		"core/Cargo.toml":    "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[lib]\ndoctest = false\n[dependencies]\ntwo = \"1\"\n",
		"core/src/lib.rs":    library, "core/benches/nightly.rs": "#![feature(test)]\nextern crate test;\n",
	}, "cargo generate-lockfile", "Cargo.lock")
	newer, newerEntry := crate("1.1.0")
	server.publish(newer.with(files{"/3/t/two": oldEntry + newerEntry}))
	returning := func(value string) files { return files{"core/src/lib.rs": strings.Replace(library, "1", value, 1)} }

	refused(t, r, head, returning("2"), "error core/src/lib.rs:5 is_one: assertion")
	server.Close()
	lands(t, r, head, returning("2 - 1"), "!Compiling two")
	refused(t, r, head, returning("true"), "error core/src/lib.rs:1 : mismatched types")
}

func TestRustToolchainFileHolds(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "cargo")
	if !strings.Contains(byHand(t, files{}, "command -v rustup >found || true", "found")["found"], "rustup") {
		t.Skip("skipped: this Rust does not come from rustup, so the file means nothing by hand either")
	}
	head := files{"Cargo.toml": "[package]\nname = \"a\"\nversion = \"0.1.0\"\n", "src/lib.rs": "", "rust-toolchain.toml": "[toolchain]\nchannel = \"1.61.0\"\n"}
	report := judged(t, r, head, files{"src/lib.rs": "\n"}, false, "rustup toolchain install 1.61.0")
	if !report.Unavailable {
		t.Error("the change is blamed")
	}
}

const javaCart = "package shop;\n\npublic class Cart {\n  public static int value() { return 1; }\n}\n"

var javaShop = files{
	// Builds this short do not repay an optimising compiler.
	".mvn/jvm.config": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC\n", "gradle.properties": "org.gradle.jvmargs=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC\n",
	"src/main/java/shop/Cart.java": javaCart,
	"src/test/java/shop/CartTest.java": "package shop;\n\npublic class CartTest {\n  @org.junit.Test\n  public void isOne() {\n" +
		"    org.junit.Assert.assertEquals(1, Cart.value());\n  }\n}\n",
}

func cartOf(value string) files {
	return files{"src/main/java/shop/Cart.java": strings.Replace(javaCart, "1", value, 1)}
}

const debianRepository = "/usr/share/maven-repo"

// behindAMirror gives the node's user a settings.xml whose mirror asks for a login, and serves Debian's repository.
func behindAMirror(t *testing.T) {
	t.Helper()
	if _, err := os.Stat(debianRepository + "/org/apache/maven/plugins/maven-surefire-plugin"); err != nil {
		skip(t, "Debian's Maven plugins are not installed")
	}
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hidden" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.FileServer(http.Dir(debianRepository)).ServeHTTP(w, r)
	}))
	t.Cleanup(mirror.Close)
	home := t.TempDir()
	t.Setenv("HOME", home)
	settings := `<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>` + mirror.URL + `</url></mirror></mirrors>
<servers><server><id>own</id><username>node</username><password>hidden</password></server></servers></settings>`
	if err := errors.Join(os.Mkdir(home+"/.m2", 0o755), os.WriteFile(home+"/.m2/settings.xml", []byte(settings), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// Both run under strict, which spares a failure its second try: each run starts a JVM or three.

func TestMavenBehindAMirror(t *testing.T) {
	behindAMirror(t)
	plugins := ""
	for _, name := range []string{"resources", "compiler", "surefire"} {
		plugins += "<plugin><artifactId>maven-" + name + "-plugin</artifactId><version>" + newestPlugin(t, name) + "</version></plugin>"
	}
	head := javaShop.with(files{policyFile: "evidence_profile: strict", "pom.xml": `<project>
  <modelVersion>4.0.0</modelVersion><groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
  <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
  <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
  <build><plugins>` + plugins + `</plugins></build>
</project>`})
	// The change gets the blame only if the head passes.
	r := newRunner(t, Config{}, "mvn")
	refused(t, r, head, cartOf("2"), "error src/test/java/shop/CartTest.java:6 isOne: expected:<1> but was:<2>", "!hidden")
	if *long {
		head["pom.xml"] = strings.Replace(head["pom.xml"], "4.x", "9.9", 1)
		if !judged(t, r, head, cartOf("2 - 1"), false, "none of the node's Maven repositories has junit:junit").Unavailable {
			t.Error("the code is blamed for what the mirror lacks")
		}
	}
}

// newestPlugin returns the version of a plugin that Debian has: the others in its repository only point to that one.
func newestPlugin(t *testing.T, name string) string {
	script := "cd " + debianRepository + "/org/apache/maven/plugins/maven-" + name + `-plugin; ls | sort -V | tail -1 >"$OLDPWD/version"`
	return strings.TrimSpace(byHand(t, files{}, script, "version")["version"])
}

func TestGradle(t *testing.T) {
	behindAMirror(t)
	head := javaShop.with(files{policyFile: "evidence_profile: strict", "settings.gradle": "rootProject.name = 'shop'\n",
		"build.gradle": "plugins { id 'java' }\nrepositories { mavenCentral() }\ndependencies { testImplementation 'junit:junit:4.x' }\n" +
			"assert NetworkInterface.networkInterfaces.toList()*.name == ['lo']\n"})
	r := newRunner(t, Config{}, "gradle", "javac")
	refused(t, r, head, cartOf("true"), "error src/main/java/shop/Cart.java:4")
	if *long {
		refused(t, r, head, cartOf("2"), "isOne")
		lands(t, r, head, cartOf("2 - 1"))
	}
}

func TestCargoTakesCratesFromTheNodesFolder(t *testing.T) {
	needs(t, "cargo")
	home := t.TempDir()
	byHand(t, files{
		"config.toml":           "[source.crates-io]\nreplace-with = \"own\"\n[source.own]\ndirectory = \"" + home + "/crates\"\n",
		"crates/two/Cargo.toml": "[package]\nname = \"two\"\nversion = \"1.0.0\"\n", "crates/two/src/lib.rs": "", "crates/two/.cargo-checksum.json": `{"files": {}}`,
	}, "cp -R . "+home)
	t.Setenv("CARGO_HOME", home)
	head := files{"Cargo.toml": "[package]\nname = \"a\"\nversion = \"0.1.0\"\n", "src/lib.rs": ""}
	lands(t, newRunner(t, Config{}), head, files{"Cargo.toml": head["Cargo.toml"] + "[dependencies]\ntwo = \"1\"\n"}, "Compiling two")
}
