package demo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentmesh/agentmesh/internal/scriptedagent"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// writeGo is the scripted agent's command to write a file of the project.
func writeGo(name, code string) string {
	return fmt.Sprintf(`printf 'package shop\n\n%s\n' > %s`, strings.ReplaceAll(code, "\n", `\n`), name)
}

func (s *show) addItem(ctx context.Context, title string, after []string, turns ...string) (id string, err error) {
	item, err := s.nodes[0].client.Work().CreateWork(ctx, &agentmeshv1.CreateWorkRequest{Title: title, After: after, Body: scriptedagent.Script(turns...)})
	if err != nil {
		return "", err
	}
	if len(after) > 0 {
		title += ", after " + strings.Join(after, " and ")
	}
	s.say("%s  %s", item.Id, title)
	return item.Id, nil
}

func (s *show) plan(ctx context.Context) error {
	const wrap, points = "func Wrap(items int) int { return 150 * items }", "func Points(cents int) int { return cents / 100 }"
	// A mistake that this machine's gates can find.
	mistake, mend := writeGo("points.go", strings.Replace(points, "cents /", "price /", 1)), writeGo("points.go", points)
	if !s.hasGo {
		mistake, mend = `printf '<<<<<<< ours\n=======\n>>>>>>> theirs\n' >> `+file, "git checkout "+file+"; "+mend
	}
	first, firstErr := s.addItem(ctx, "Price gift wrap", nil, writeGo("wrap.go", wrap))
	second, secondErr := s.addItem(ctx, "Give loyalty points", nil, mistake, mend)
	_, err := s.addItem(ctx, "Give points for gift wrap", []string{first, second}, writeGo("gift.go", "func GiftPoints(items int) int { return Points(Wrap(items)) }"))
	if err = errors.Join(firstErr, secondErr, err); err != nil {
		return err
	}
	s.say("Each node runs `agentmesh run --until-done`, with a scripted agent in place of a model.")
	if !s.hasSandbox {
		s.say("There is no working bubblewrap here, so those run without a sandbox.")
	}
	output, input := io.Pipe()
	runs, running := errgroup.WithContext(ctx)
	for i, name := range []string{"ann", "bob"} {
		runs.Go(func() error { return s.runAgents(running, s.nodes[i+1], name, input) })
	}
	go func() { input.CloseWithError(runs.Wait()) }()
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		s.say("%s", lines.Text())
	}
	if err := lines.Err(); err != nil {
		return err
	}
	// Each runner's node has seen the last landing.
	status, err := s.nodes[1].client.Status(ctx)
	if err == nil {
		s.version = status.Codebases[0].Version
	}
	return err
}

func (s *show) runAgents(ctx context.Context, on *node, name string, out io.Writer) error {
	err := await(ctx, on.name+" to have the plan", func() (bool, error) {
		items, err := on.client.Work().ListWork(ctx, &agentmeshv1.ListWorkRequest{})
		return len(items.GetItems()) == 3, err
	})
	if err != nil {
		return err
	}
	args := []string{"run", "--data", on.dir, "--until-done", "--name", name}
	if !s.hasSandbox {
		args = append(args, "--accept-risk", "no-sandbox")
	}
	cmd := exec.CommandContext(ctx, s.binary, slices.Concat(args, []string{"--", s.binary, "demo", "agent"})...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = environment(), out, out, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the run on %s: %w", on.name, err)
	}
	return nil
}
