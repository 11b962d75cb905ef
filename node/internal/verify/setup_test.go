package verify

import (
	"context"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
)

func TestSetupHasTheNetworkAndRunsAgainForWhatItReads(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "curl")
	server := registry(t, files{"/one": "1", "/two": "2"})
	head := files{
		"wanted": "one", "expected": "1", "notes": "", "package.json": `{"dependencies": {"unpublished": "1"}}`,
		policyFile: fmt.Sprintf("setup: curl -fsS %[1]s/$(cat wanted) >fetched && cp fetched ~\nverify:\n"+
			"  - cmp fetched expected && cmp ~/fetched expected && ! curl -s %[1]s/one\n", server.URL),
	}
	lands(t, r, head, files{"notes": "a"}, "dependencies: passed", "!npm")
	lands(t, r, head, files{"wanted": "two", "expected": "2"}, "dependencies: passed")
	refused(t, r, head, files{"wanted": "three"}, "dependencies: failed", "404")
	refused(t, r, head, files{"expected": "2"})

	if byHand(t, files{"a": "a"}, "touch -a -d 2001-01-01 a; cat a; date -d @$(stat -c %X a) +%Y >year", "year")["year"] != "2001\n" {
		lands(t, r, head, files{"notes": "b"}, "!--- dependencies") // only where the file system records reads
	}
}

func TestDependenciesThatTheHeadCannotFetchAreNotAChangesFault(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "npm")
	head := files{".npmrc": "registry=" + registry(t, files{}).URL + "\n", "package.json": `{"dependencies": {"two": "1"}, "scripts": {"test": "true"}}`, "a.js": ""}
	if report := judged(t, r, head, files{"a.js": "1\n"}, false, "dependencies: failed", "404"); !report.Unavailable {
		t.Error("the change is blamed")
	}
	lands(t, r, head, files{"package.json": `{"scripts": {"test": "true"}}`})
	// A step that failed must not come before a landing.
	lands(t, r, head.with(files{policyFile: "verify: test -e a.js"}), files{"a.js": "1\n"}, "dependencies: skipped", "404")
}

func TestGatesHaveGit(t *testing.T) {
	t.Parallel()
	head := files{"a.txt": "1", "gone/b.txt": "", "Makefile": "test:\n\tgit ls-files | xargs echo files:\n\tgit diff-index --exit-code HEAD\n\techo 2 >a.txt; git add a.txt\n"}
	for _, sandbox := range []Sandbox{SandboxAuto, SandboxNone} {
		r := newRunner(t, Config{Sandbox: sandbox, Slots: 1}, "git", "make")
		lands(t, r, head, files{"c.txt": ""}, "files: Makefile a.txt c.txt gone/b.txt\n")
		lands(t, r, head, files{"gone/b.txt": deleted, "gone": "now a file"}, "files: Makefile a.txt gone\n")
	}
}

func TestCodeInASubmodule(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "git", "make")
	served := t.TempDir()
	made := byHand(t, files{"rate": "1"}, "git init -q; git add rate; git -c user.name=a -c user.email=a@localhost commit -qm one; git rev-parse HEAD >commit; "+
		"git clone -q --bare . "+filepath.Join(served, "lib.git"), "commit")
	git, _ := exec.LookPath("git")
	server := httptest.NewServer(http.Handler(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + served, "GIT_HTTP_EXPORT_ALL=1"}}))
	defer server.Close()
	commit, _ := hex.DecodeString(strings.TrimSpace(made["commit"]))
	run := func(ctx context.Context, address string) Report {
		job := jobFor(t, files{
			"Makefile":    "test:\n\tgit submodule update --init && grep 1 lib/rate\n",
			".gitmodules": "[submodule \"lib\"]\n\tpath = lib\n\turl = " + server.URL + address + "\n",
		}, nil)
		var err error
		if job.Base, err = job.Base.With([]gitobj.Put{{Path: "lib", Entry: gitobj.Entry{Mode: gitobj.ModeSubmodule, Hash: gitobj.HashFrom(commit)}}}); err != nil {
			t.Fatal(err)
		}
		job.Tree = job.Base
		report, err := r.Run(ctx, job, nil)
		if err != nil {
			t.Fatal(err)
		}
		return report
	}
	if report := run(t.Context(), "/lib.git"); !report.Verified {
		t.Error(describe(report))
	}
	mentions(t, run(t.Context(), "/gone.git"), "affected_tests: failed", "a part of the install failed", "not found")
}

func TestABuildThatWeCannotRunRefusesWithThePolicyToWrite(t *testing.T) {
	r, err := NewRunner(Config{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	head := files{"engine/CMakeLists.txt": "", "engine/a.c": ""}
	report := judged(t, r, head, files{"engine/a.c": "broken"}, false, "gates: failed", "engine/CMakeLists.txt")
	_, advised, _ := strings.Cut(report.Steps[2].Findings[0].Suggestion, "\n")
	written := head.with(files{policyFile: advised})
	if rules, err := policy.Load(gitobj.MemoryTree(written).Read); err != nil || !strings.HasPrefix(rules.Verify[0].Run, "cd ./engine && cmake") {
		t.Errorf("the advice reads as %+v, %v", rules, err)
	}
	if judged(t, r, head, written, true).Verified || judged(t, r, files{"notes.txt": ""}, files{"notes.txt": "more"}, true).Verified {
		t.Error("a tree on which nothing ran is verified")
	}
}

func TestAFlakeOnTheHeadIsAskedAgain(t *testing.T) {
	t.Parallel()
	marker := filepath.Join(t.TempDir(), "flaked")
	head := files{policyFile: fmt.Sprintf("verify: test ! -e broken && { test -e %[1]s || { touch %[1]s; exit 1; }; }", marker)}
	r := newRunner(t, Config{Sandbox: SandboxNone})
	refused(t, r, head, files{"broken": "1"})
	refused(t, r, head, files{"broken": "2"})
}

func TestTheListingReadsBackAsAPolicy(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "go", "python3", "pytest")
	head := files{}
	for dir, project := range map[string]files{"it's go/": goShop, "py/": pythonShop} {
		for name, text := range project {
			head[dir+name] = text
		}
	}
	listing, err := r.List(jobFor(t, head, nil))
	if err != nil || len(listing.Problems) > 0 {
		t.Fatal(listing, err)
	}
	head[policyFile] = listing.Policy()
	lands(t, r, head, files{"notes": ""}, "shop/cart", "2 passed")
	if *long {
		refused(t, r, head, files{"py/shop/cart.py": valued("cart", "5")["shop/cart.py"]}, "test_cart")
	}
}

func TestAnotherProjectCountsOnlyAsFarAsItWorksOnTheHead(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "make", "npm")
	head := files{
		"core/Makefile": "test:\n\ttest -s rate\n", "core/rate": "1",
		"user/Makefile": "test:\n\tgrep 1 ../core/rate\n", "red/Makefile": "test:\n\tfalse\n",
		"web/.npmrc": "registry=" + registry(t, files{}).URL, "web/package.json": `{"dependencies": {"gone": "1"}, "scripts": {"test": "gone"}}`,
	}
	lands(t, r, head, files{"core/rate": "11"}, "dependencies: skipped", "The head fails this too")
	refused(t, r, head, files{"core/rate": "2"}, "user$ make test")
	if !judged(t, r, head, files{"red/a.c": ""}, false).HeadRed || !judged(t, r, head, files{"web/a.js": ""}, false).Unavailable {
		t.Error("a change to a project that does not work is blamed for that")
	}
}
