package toolchain

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Maven and Gradle cannot resolve a project without running its build. So they never have
// the network: they take everything from the node's relay, which reads the repositories for them.

var (
	isJVMSource   = withExtension(".java", ".kt", ".scala", ".groovy")
	isGradleBuild = named("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
	isJVMBuild    = regexp.MustCompile(`(^|/)(pom\.xml|[^/]*\.gradle(\.kts)?|gradle\.properties|[^/]*\.versions\.toml|(gradle|maven)-wrapper\.properties)$`).MatchString
	namedRepo     = regexp.MustCompile(`(?is)<(?:plugin)?repository>.*?<url>\s*(https?://[^<\s$]+)|\bmaven\s*[({][^})]*?["'](https?://[^"'$]+)["']`)
	publishing    = regexp.MustCompile(`(?s)<distributionManagement>.*?</distributionManagement>`)
	wrapperURL    = regexp.MustCompile(`(?m)^distributionUrl\s*=\s*(https?\\?://\S+\.zip)`)
	askedRepo     = regexp.MustCompile(`(?m)(?:^repository |Repositories \(dependencies\): \[central \()(https://[^\s,]+)`)
)

func jvmProject(head, t *Tree, from, tool, wrapper string) Project {
	p := Project{
		Dir: path.Dir(from), From: from, isSource: isJVMSource, Repositories: []string{},
		Needs: []Tool{{"javac", "a JDK (apt install default-jdk)"}}, Manifests: t.Under(path.Dir(from), isJVMBuild),
	}
	for _, file := range head.Under(p.Dir, isJVMBuild) {
		for _, match := range namedRepo.FindAllStringSubmatch(publishing.ReplaceAllString(head.Text(file), ""), -1) {
			p.Repositories = append(p.Repositories, match[1]+match[2])
		}
	}
	// The wrapper is a program of the project's, so the release that it names is fetched without it.
	match := wrapperURL.FindStringSubmatch(head.Text(path.Join(p.Dir, wrapper)))
	if match == nil {
		p.Needs = append(p.Needs, Tool{tool, tool + ", or add its wrapper to the project"})
		return p
	}
	address := strings.ReplaceAll(match[1], `\`, "")
	home := "$DEPS/" + tool + "-" + Digest(address)[:8]
	p.Managers = home + "/bin"
	p.Fetch = []Fetch{{Optional: true, Gist: "curl " + Quote(address), Script: fmt.Sprintf(
		`cd "$TMPDIR" && curl -fsSL -o release.zip %s && jar xf release.zip && chmod +x */bin/* && mv -T "$(dirname */bin)" "%s"`, Quote(address), home)}}
	return p
}

// briefJVM spares a JVM that answers one question the compiling that only a long life repays.
const briefJVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

const mavenSettings = `<settings><mirrors><mirror>
  <id>agentmesh</id><mirrorOf>*</mirrorOf><url>${env.AGENTMESH_RELAY}</url>
</mirror></mirrors></settings>
`

const askMaven = `cd "$TMPDIR" && echo '<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version></project>' >pom.xml && ` +
	`MAVEN_OPTS="-Duser.home=$TMPDIR ` + briefJVM + `" mvn --batch-mode --offline --debug validate`

func mavenProjects(head, t *Tree) []Project {
	var projects []Project
	for _, dir := range t.dirsWith(named("pom.xml")) {
		if outer := enclosing(projects, dir); outer != nil && (strings.Contains(t.Text(outer.From), "<modules>") || strings.Contains(dir, "src/")) {
			continue
		}
		p := jvmProject(head, t, path.Join(dir, "pom.xml"), "mvn", ".mvn/wrapper/maven-wrapper.properties")
		p.Files = map[string]string{"home/.m2/settings.xml": mavenSettings}
		p.Env = []string{"MAVEN_OPTS=-Duser.home=$DEPS/home"}
		p.Fetch = append(p.Fetch, Fetch{Script: askMaven, Gist: "mvn validate # an empty project, to learn the default repository", Ask: askedRepo})
		const mvn = "mvn --batch-mode --no-transfer-progress "
		p.Prepare = []Command{{Script: mvn + "test-compile"}}
		p.ByHand = []string{byWrapper(t, dir, "mvnw", "mvn") + " --batch-mode test-compile"}
		p.add(Typecheck, Command{Script: mvn + "test-compile"})
		p.add(Tests, Command{Script: mvn + "test"})
		projects = append(projects, p)
	}
	return projects
}

const gradleInit = `def relay = System.getenv('AGENTMESH_RELAY')
def redirect = { repositories ->
  repositories.withType(MavenArtifactRepository).configureEach { repository ->
    if (repository.url?.scheme?.startsWith('http')) {
      repository.url = relay
      repository.allowInsecureProtocol = true
    }
  }
}
def redirectProject = { project ->
  redirect(project.buildscript.repositories)
  redirect(project.repositories)
}
beforeSettings { settings ->
  settings.pluginManagement.repositories.maven { url = relay }
  [settings.buildscript, settings.pluginManagement, settings.dependencyResolutionManagement].each { redirect(it.repositories) }
}
allprojects(redirectProject)
`

const askGradle = `cd "$TMPDIR" && echo 'repositories { mavenCentral(); gradlePluginPortal(); google() }; repositories.each { println "repository $it.url" }' >build.gradle && ` +
	`JAVA_TOOL_OPTIONS="` + briefJVM + `" GRADLE_USER_HOME=$TMPDIR/home gradle --no-daemon --offline --quiet help`

func gradleProjects(head, t *Tree) []Project {
	var projects []Project
	for _, dir := range t.dirsWith(isGradleBuild) {
		// A folder with both builds has its tests run once, by Maven.
		if enclosing(projects, dir) != nil || t.nearest(dir, "pom.xml") != "" {
			continue
		}
		if slices.ContainsFunc(t.Under(dir, isJVMBuild), func(file string) bool { return strings.Contains(t.Text(file), "com.android") }) {
			continue // it needs Android's SDK, and so a policy
		}
		from := t.first(dir, "settings.gradle.kts", "settings.gradle", "build.gradle.kts", "build.gradle")
		p := jvmProject(head, t, from, "gradle", "gradle/wrapper/gradle-wrapper.properties")
		p.Files = map[string]string{
			"gradle/init.d/relay.gradle": gradleInit,
			// The relay answers only once it has the whole file.
			"gradle/gradle.properties": "systemProp.org.gradle.internal.http.socketTimeout=600000\n",
		}
		p.Env = []string{"GRADLE_USER_HOME=$DEPS/gradle"}
		p.Fetch = append(p.Fetch, Fetch{Script: askGradle, Gist: "gradle help # an empty project, to learn the default repositories", Ask: askedRepo})
		p.Prepare = []Command{{Script: "gradle --no-daemon testClasses"}}
		p.ByHand = []string{byWrapper(t, dir, "gradlew", "gradle") + " testClasses"}
		p.add(Tests, Command{Script: "gradle --no-daemon test"})
		projects = append(projects, p)
	}
	return projects
}

// byWrapper is how a person starts a build tool in dir.
func byWrapper(t *Tree, dir, wrapper, tool string) string {
	if t.first(dir, wrapper) != "" {
		return "sh " + wrapper
	}
	return tool
}
