package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/e2e/gittest"
)

// meant is what one agent means its part of the codebase to be: a value for each of its functions.
// All agents' functions share one file, so every landing meets the others'.
type meant struct {
	folder
	name      string
	random    *rand.Rand
	functions map[string]int
	// gifts are the functions that it adds and never touches again. Another agent renames each once it has landed.
	gifts   []string
	counter int
	// whole is how long its last command took that ran to its end.
	whole time.Duration
}

var modelSeed = flag.Uint64("folder-seed", 1, "seeds the folders' edits and kills")

const sharedFile = "shared.go"

var modelFunction = regexp.MustCompile(`(?m)^func (\w+)\(\) int \{ return (\d+) \}$`)

func functionLine(name string, value int) string {
	return fmt.Sprintf("func %s() int { return %d }\n", name, value)
}

func (m *meant) editOnce() {
	m.counter++
	names := slices.Sorted(maps.Keys(m.functions))
	picked, fresh := names[m.random.IntN(len(names))], fmt.Sprint(m.name, "F", m.counter)
	line := functionLine(picked, m.functions[picked])
	switch m.random.IntN(5) {
	case 0:
		m.edit(sharedFile, line, line+"\n"+functionLine(fresh, m.counter))
		m.functions[fresh] = m.counter
	case 1:
		m.edit(sharedFile, line, functionLine(fresh, m.functions[picked]))
		m.functions[fresh] = m.functions[picked]
		delete(m.functions, picked)
	case 2:
		m.gifts = append(m.gifts, fresh)
		m.write("gifts/"+fresh+".go", "package gifts\n\n"+functionLine(fresh, 0))
	default:
		m.edit(sharedFile, line, functionLine(picked, m.counter))
		m.functions[picked] = m.counter
	}
}

// interrupt kills a command, and all that it has started, at a random point.
func (m *meant) interrupt(verb string) {
	cmd := command(m.t.Context(), verb)
	cmd.Dir, cmd.SysProcAttr = m.dir, &syscall.SysProcAttr{Setpgid: true}
	check(m.t, cmd.Start())
	time.Sleep(time.Duration(m.random.Int64N(int64(m.whole))))
	check(m.t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
	_ = cmd.Wait() // it may have ended first
}

func (m *meant) act() {
	git := gittest.At(m.t, m.dir)
	verb := []string{"land", "land", "sync"}[m.random.IntN(3)]
	switch choice := m.random.IntN(10); {
	case choice < 4:
		m.editOnce()
	case choice < 7:
		m.editOnce()
		m.interrupt(verb)
	case choice < 8:
		m.run("diff").ok(m.t)
		git.Git("add", "--all")
		git.Git("commit", "--allow-empty", "--message", fmt.Sprint("Step ", m.counter))
	default:
		m.whole = timed(func() { m.run(verb).ok(m.t) })
	}
}

// TestFoldersThatAreKilledLandWhatTheyMeantOnce takes -folder-seed, and runs longer with -long.
func TestFoldersThatAreKilledLandWhatTheyMeantOnce(t *testing.T) {
	t.Parallel()
	steps := 15
	if *long {
		steps = 150
	}
	names, source := []string{"Ann", "Bob", "Cy"}, "package shared\n"
	for _, name := range names {
		source += "\n" + functionLine(name+"F0", 0) + "\n// Apart keeps the agents' lines from touching.\ntype Apart" + name + " int\n"
	}
	node := startNode(t, writeProject(t, map[string]string{policyPath: structural, sharedFile: source}))
	var agents []*meant
	for i, name := range names {
		m := &meant{folder: node.workFolder(t, name), name: name, random: rand.New(rand.NewPCG(*modelSeed, uint64(i))), functions: map[string]int{name + "F0": 0}}
		m.whole = timed(func() { m.run("sync").ok(t) })
		agents = append(agents, m)
	}
	renamer := node.agent("renamer")
	renameGifts := func() {
		_, err := renamer.Sync(t.Context())
		check(t, err)
		files, err := renamer.List(t.Context(), "gifts/")
		check(t, err)
		for _, file := range files {
			if !strings.Contains(renamer.read(file.Path), "func Renamed") {
				renamer.edit(file.Path, "func ", "func Renamed")
				renamer.land()
			}
		}
	}
	for range steps {
		var acting sync.WaitGroup
		for _, m := range agents {
			acting.Go(m.act)
		}
		if acting.Wait(); t.Failed() {
			t.Fatalf("the seed was %d", *modelSeed)
		}
		renameGifts()
	}

	want := map[string]int{}
	for _, m := range agents {
		m.run("land").ok(t)
		maps.Copy(want, m.functions)
		for _, gift := range m.gifts {
			want["Renamed"+gift] = 0
		}
	}
	renameGifts()
	for _, m := range agents {
		wantText(t, m.run("land").ok(t), "Nothing to land")
		git, got := gittest.At(t, m.dir), map[string]int{}
		found := modelFunction.FindAllStringSubmatch(strings.Join(slices.Collect(maps.Values(m.contents())), "\n"), -1)
		for _, match := range found {
			got[match[1]], _ = strconv.Atoi(match[2])
		}
		if !maps.Equal(got, want) || len(found) != len(want) {
			t.Errorf("with the seed %d, %s holds\n%v, and the agents meant\n%v", *modelSeed, m.name, got, want)
		}
		wantSame(t, "git status", git.Git("status", "--porcelain"), "")
		wantSame(t, "HEAD", git.Git("rev-parse", "HEAD"), node.status().Codebases[0].Commit)
	}
	trees := strings.Fields(gittest.At(t, agents[0].dir).Git("log", "--format=%T"))
	if len(slices.Compact(slices.Clone(trees))) != len(trees) {
		t.Errorf("with the seed %d, a version changes nothing", *modelSeed)
	}
}
