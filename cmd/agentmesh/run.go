package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/runner"
)

const maxWorkers = 256

type runOptions struct {
	runner.Config
	agent, name, risk string
	env               []string
}

func newRunCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run (--agent NAME | -- COMMAND...)",
		Short: "Have coding agents work through the items, each in a sandbox",
		Long: "Claim ready items, give each to an agent in a work folder of its own, and land what it does. A conflict or a failed gate\n" +
			"becomes the agent's next prompt. Run it on any number of nodes. Any agent that speaks the Agent Client Protocol will do.\n" +
			"With --until-done it exits with 0 once all items have landed, or with 1 once the rest need a person.",
		Example: "  agentmesh items create \"Round tax to the nearest cent\"\n  agentmesh run --agent claude --workers 4 --until-done\n  agentmesh run --env MY_KEY -- ./my-agent --acp",
		RunE:    o.run,
	}
	flags, limits := cmd.Flags(), &o.Limits
	flags.SortFlags = false
	flags.StringVar(&o.agent, "agent", "", "a known agent's `NAME`: "+strings.Join(runner.KnownNames(), ", "))
	flags.IntVar(&o.Workers, "workers", 1, "how many agents work at once")
	flags.BoolVar(&o.UntilDone, "until-done", false, "exit once nothing is left to do, instead of waiting for more items")
	flags.StringArrayVar(&o.Capabilities, "capability", nil, "also take the items that need this `CAPABILITY`")
	flags.StringVar(&o.name, "name", "", "the workers' `NAME` in commits, before their number (default: the agent's)")
	flags.StringArrayVar(&o.env, "env", nil, "give agents this variable of yours, as `NAME` or NAME=VALUE")
	flags.StringArrayVar(&o.Show, "show", nil, "let agents read this `PATH`")
	flags.Uint32Var(&limits.Turns, "max-turns", 10, "turns of one attempt; for every limit but attempts, 0 is none")
	flags.DurationVar(&limits.Time, "max-time", time.Hour, "time of one attempt")
	flags.DurationVar(&limits.Silence, "max-silence", 10*time.Minute, "how long an agent may send nothing")
	flags.Uint32Var(&limits.Attempts, "max-attempts", 3, "failed attempts of an item that has no limit of its own")
	flags.Float64Var(&limits.Cost, "max-cost", 20, "reported cost, in US `DOLLARS`, of an item that has no limit of its own")
	flags.DurationVar(&limits.Decision, "await-decision", 30*time.Minute, "how long an attempt waits for a grant or an approval; with --until-done, not at all unless this is given")
	flags.Uint32Var(&limits.RunTurns, "run-turns", 0, "turns of the whole run")
	flags.DurationVar(&limits.RunTime, "run-time", 0, "time of the whole run")
	flags.Uint32Var(&limits.RunAttempts, "run-attempts", 0, "attempts of the whole run")
	flags.Float64Var(&limits.RunCost, "run-cost", 0, "reported cost of the whole run, in US `DOLLARS`")
	flags.StringVar(&o.Dir, "dir", "", "the `DIR` for the agents' folders (default: the data folder's name with -run)")
	flags.StringVar(&o.risk, "accept-risk", "", runner.RiskUnsandboxed+" runs agents with all your rights")
	addCodebaseFlag(cmd, &o.Codebase)
	_ = cmd.RegisterFlagCompletionFunc("agent", cobra.FixedCompletions(runner.KnownNames(), cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
	return cmd
}

func (o *runOptions) run(cmd *cobra.Command, args []string) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	if o.Agent, err = o.chooseAgent(args, cmd.ArgsLenAtDash()); err != nil {
		return err
	}
	data, dataErr := filepath.Abs(dataDir(cmd))
	o.Binary, err = os.Executable()
	if err = errors.Join(dataErr, err); err != nil {
		return err
	}
	o.Dir, o.Hide, o.NoSandbox = cmp.Or(o.Dir, data+"-run"), []string{data, client.DefaultDataDir()}, o.risk != ""
	if o.UntilDone && !cmd.Flags().Changed("await-decision") {
		o.Limits.Decision = 0
	}
	o.Find = func() (client.Config, error) { return clientConfig(cmd, client.AgentToken) }
	view := newRunView(cmd.OutOrStdout(), cmd.ErrOrStderr())
	o.Report = view.show
	// A pipe that closes does not end the run. A terminal that closes ends it in good order, unless it is under nohup.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx := cmd.Context()
	if !signal.Ignored(syscall.SIGHUP) {
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	summary, err := runner.Run(ctx, o.Config)
	view.close()
	if err != nil {
		return err
	}
	view.summarize(summary)
	switch {
	case ctx.Err() != nil && o.UntilDone:
		return errors.New("interrupted, and the agents' edits are kept: run the command again to go on")
	case summary.Left > 0:
		return errRefused
	}
	return nil
}

func (o *runOptions) check() error {
	l := o.Limits
	switch {
	case o.Workers < 1 || o.Workers > maxWorkers:
		return fmt.Errorf("--workers is %d: give a number from 1 to %d", o.Workers, maxWorkers)
	case o.risk != "" && o.risk != runner.RiskUnsandboxed:
		return fmt.Errorf("run has no risk %q to accept, only %s", o.risk, runner.RiskUnsandboxed)
	case l.Attempts == 0:
		return errors.New("--max-attempts is 0: give 1 or more")
	case min(l.Time, l.Silence, l.Decision, l.RunTime) < 0 || !(min(l.Cost, l.RunCost) >= 0) || math.IsInf(l.Cost+l.RunCost, 0):
		return errors.New("a limit of time or cost is not a number of 0 or more: give 0 for no limit")
	case o.name != "" && !agentName.MatchString(o.name+"-256"):
		return fmt.Errorf("%q cannot name workers: use up to 60 letters, digits, '.', '_' and '-'", o.name)
	}
	return nil
}

func (o *runOptions) chooseAgent(args []string, dash int) (agent runner.Agent, err error) {
	switch {
	case len(args) > 0 && dash != 0:
		return agent, fmt.Errorf("%q is no flag: name a known agent with --agent, or put another's command after --", args[0])
	case len(args) > 0 && o.agent != "":
		return agent, errors.New("give either --agent or a command after --, not both")
	case len(args) > 0:
		agent = runner.Custom(args)
	case o.agent == "":
		return agent, fmt.Errorf("say which agent to run: --agent %s, or any ACP agent's command after --", strings.Join(runner.KnownNames(), "|"))
	default:
		if agent, err = runner.Known(o.agent); err != nil {
			return agent, err
		}
		// A variable that the user passes may be a key that we do not know of.
		if err := agent.Check(len(o.env) > 0); err != nil {
			return agent, err
		}
	}
	agent.Name = cmp.Or(o.name, agent.Name)
	for _, variable := range o.env {
		if !strings.Contains(variable, "=") {
			value, set := os.LookupEnv(variable)
			if !set {
				return agent, fmt.Errorf("--env %s names a variable that is not set: export it first", variable)
			}
			variable += "=" + value
		}
		agent.Env = append(agent.Env, variable)
	}
	return agent, nil
}

func newRunStepCommand() *cobra.Command {
	return &cobra.Command{
		Use: runner.StepCommand, Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			return runner.Step(cmd.Context(), args, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
}
