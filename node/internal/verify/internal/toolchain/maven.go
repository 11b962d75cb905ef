package toolchain

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/sandbox"
)

type maven struct{}

func (maven) name() string              { return "maven" }
func (maven) isSource(file string) bool { return withExtension(".java", ".kt", ".scala")(file) }

func (maven) roots(t *Tree) []string {
	return dirsWith(t, func(pom string) bool { return strings.Contains(t.text(pom), "<modules>") }, "pom.xml")
}

// fetch downloads nothing: Maven cannot resolve a project without running plugins
// that its pom.xml chooses. Gates read the operator's local repository instead.
func (maven) fetch(_ context.Context, w *Workspace, _ Project) Outcome {
	if !w.host.has("mvn") {
		return missingTool("mvn", "Maven (apt install maven)")
	}
	local, err := filepath.EvalSymlinks(filepath.Join(os.Getenv("HOME"), ".m2", "repository"))
	if err != nil {
		return missingTool("Maven's local repository", "the project's dependencies by running `mvn test` once in a checkout, as the node's user")
	}
	w.env = append(w.env, "MAVEN_OPTS=-Dmaven.repo.local="+w.use(sandbox.Mount{Source: local, Target: local}))
	if w.host.javaHome != "" {
		w.env = append(w.env, "JAVA_HOME="+w.host.javaHome)
	}
	return Outcome{}
}

func (maven) check(ctx context.Context, w *Workspace, p Project, gate Gate, _ Selection) Outcome {
	phase, ok := map[Gate]string{Typecheck: "test-compile", Tests: "test"}[gate]
	if !ok {
		return Outcome{}
	}
	outcome := w.run(ctx, command{dir: p.Dir, args: []string{"mvn", "--batch-mode", "--offline", "--quiet", phase}})
	if outcome.Failed && strings.Contains(outcome.Output, "in offline mode") {
		return outcome.and(missingTool("a Maven dependency", "it by running `mvn test` once in a checkout, as the node's user"))
	}
	return outcome
}
