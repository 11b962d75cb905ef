package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentmesh/agentmesh/node/internal/hosttools"
)

// Agent is a program that speaks ACP on its stdin and stdout.
type Agent struct {
	// Name is in commits and on the board.
	Name    string
	Command []string
	// Env and Home are all that it gets of the user's variables and files. Home's keys are paths in its private home.
	Env  []string
	Home map[string]string

	// login is its ACP method of authentication, if it needs to be told one.
	login string
	// mode is the one in which it edits and asks for the rest. sandboxedMode, if set, turns its own sandbox off inside ours.
	mode, sandboxedMode string
	// install and loginAdvice say how to get the program and its key.
	install, loginAdvice string
	// noKey is set if no key or login was found for it.
	noKey bool
}

var knownAgents = map[string]func() Agent{"claude": claude, "codex": codex, "gemini": gemini, "opencode": opencode}

// KnownNames lists what Known takes.
func KnownNames() []string { return slices.Sorted(maps.Keys(knownAgents)) }

// Known describes an agent by its name, with the user's key and choice of model for it.
func Known(name string) (Agent, error) {
	describe, ok := knownAgents[strings.ToLower(name)]
	if !ok {
		return Agent{}, fmt.Errorf("there is no agent %q: use %s, or give any ACP agent's command after --", name, strings.Join(KnownNames(), ", "))
	}
	agent := describe()
	agent.Name = strings.ToLower(name)
	return agent, nil
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// Custom describes any other agent, which gets nothing of the user's. It is named after its script, or else its program.
func Custom(command []string) Agent {
	file := command[0]
	if len(command) > 1 && filepath.Ext(command[1]) != "" && exists(command[1]) {
		file = command[1]
	}
	name := notInName.ReplaceAllString(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)), "")
	return Agent{Name: cmp.Or(fmt.Sprintf("%.40s", strings.TrimLeft(name, "_-")), "agent"), Command: command}
}

// Check says how to get what a known agent lacks: its program, and its key unless the caller has given it one.
func (a Agent) Check(givenKey bool) (err error) {
	if _, missing := exec.LookPath(a.Command[0]); missing != nil {
		err = fmt.Errorf("%s is not installed: run `npm install -g %s`", a.Command[0], a.install)
	}
	if a.noKey && !givenKey {
		err = errors.Join(err, fmt.Errorf("%s has no key. %s", a.Name, a.loginAdvice))
	}
	return err
}

var (
	namesSecret = regexp.MustCompile(`(?i)key|token|secret|password`).MatchString
	// quotedSecret finds a login in a file of settings.
	quotedSecret = regexp.MustCompile(`(?i)(?:key|token|secret|access|refresh)["']? *[:=] *["']([^"'\s]{20,})["']`)
)

// secrets lists the values to keep out of transcripts. A short one would match ordinary text.
func (a Agent) secrets() (values []string) {
	for _, variable := range a.Env {
		if name, value, _ := strings.Cut(variable, "="); namesSecret(name) && len(value) >= 8 {
			values = append(values, value)
		}
	}
	for _, text := range slices.AppendSeq(slices.Clone(a.Env), maps.Values(a.Home)) {
		for _, match := range quotedSecret.FindAllStringSubmatch(text, -1) {
			values = append(values, match[1])
		}
	}
	return values
}

// pass gives the agent those of the user's variables that are set, and reports whether any is.
func (a *Agent) pass(names ...string) (found bool) {
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			a.Env, found = append(a.Env, name+"="+value), true
		}
	}
	return found
}

// copyIn gives the agent a copy of a file of the user's, and reports whether there is one.
func (a *Agent) copyIn(from, to string) bool {
	text, err := os.ReadFile(from)
	if err == nil {
		a.Home[to] = string(text)
	}
	return err == nil
}

// userDir is where an agent keeps its files: the variable's value, or else a path in the user's home.
func userDir(variable, inHome string) string {
	return cmp.Or(os.Getenv(variable), filepath.Join(os.Getenv("HOME"), inHome))
}

// settingsIn reads only some keys of a user's settings. The rest may hold other programs' logins, as MCP servers do.
func settingsIn(file string, unmarshal func([]byte, any) error, keys ...string) map[string]any {
	settings := map[string]any{}
	text, _ := os.ReadFile(file) // it may have none
	if unmarshal(text, &settings) != nil || settings == nil {
		return map[string]any{}
	}
	maps.DeleteFunc(settings, func(key string, _ any) bool { return !slices.Contains(keys, key) })
	return settings
}

func jsonOf(settings map[string]any) string {
	text, _ := json.Marshal(settings) // it was read from JSON
	return string(text)
}

// Each agent's updates and telemetry are off, since its private home would lose a user's choice against them.

func claude() Agent {
	a := Agent{
		Command: []string{"claude-agent-acp"}, install: "@agentclientprotocol/claude-agent-acp", mode: "default",
		Env:         []string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1"},
		loginAdvice: "Run `export ANTHROPIC_API_KEY=...`, or for a subscription `claude setup-token` and `export CLAUDE_CODE_OAUTH_TOKEN=...`.",
	}
	a.noKey = !a.pass("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
	a.pass("ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL", "ANTHROPIC_CUSTOM_HEADERS")
	a.Env = append(a.Env, hosttools.Variables("ANTHROPIC_DEFAULT_")...)
	settings := settingsIn(filepath.Join(userDir("CLAUDE_CONFIG_DIR", ".claude"), "settings.json"), json.Unmarshal, "model")
	a.Home = map[string]string{".claude/settings.json": jsonOf(settings)}
	return a
}

func codex() Agent {
	a := Agent{
		Command: []string{"codex-acp"}, install: "@agentclientprotocol/codex-acp", mode: "workspace-write", sandboxedMode: "agent-full-access",
		Env: []string{"NO_BROWSER=1"}, Home: map[string]string{}, loginAdvice: "Run `export OPENAI_API_KEY=...`, or `codex login`.",
	}
	dir := userDir("CODEX_HOME", ".codex")
	settings := settingsIn(filepath.Join(dir, "config.toml"), toml.Unmarshal, "model", "model_provider", "model_providers", "model_reasoning_effort", "openai_base_url")
	providers, _ := settings["model_providers"].(map[string]any)
	name, _ := settings["model_provider"].(string)
	delete(settings, "model_providers")
	if provider, own := providers[name].(map[string]any); own {
		settings["model_providers"] = map[string]any{name: provider}
		if key, _ := provider["env_key"].(string); key != "" {
			a.noKey, a.loginAdvice = !a.pass(key), fmt.Sprintf("Run `export %s=...`.", key)
		}
	} else if a.pass("CODEX_API_KEY") || a.pass("OPENAI_API_KEY") {
		a.login = "api-key"
	} else {
		a.noKey = !a.copyIn(filepath.Join(dir, "auth.json"), ".codex/auth.json")
	}
	settings["check_for_update_on_startup"], settings["analytics"] = false, map[string]any{"enabled": false}
	text, _ := toml.Marshal(settings) // it was read from TOML
	a.Home[".codex/config.toml"] = string(text)
	return a
}

func gemini() Agent {
	a := Agent{
		Command: []string{"gemini", "--acp"}, install: "@google/gemini-cli", mode: "default", Home: map[string]string{},
		// In a folder that it does not trust, it drops our tools.
		Env:         []string{"GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_TELEMETRY_ENABLED=false", "NO_BROWSER=1"},
		loginAdvice: "Run `export GEMINI_API_KEY=...`, or `gemini` to log in.",
	}
	a.pass("GEMINI_MODEL", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_CLOUD_PROJECT")
	dir, login := filepath.Join(os.Getenv("HOME"), ".gemini"), "gemini-api-key"
	if !a.pass("GEMINI_API_KEY") {
		a.noKey, login = !a.copyIn(filepath.Join(dir, "oauth_creds.json"), ".gemini/oauth_creds.json"), "oauth-personal"
	}
	settings := settingsIn(filepath.Join(dir, "settings.json"), json.Unmarshal, "model")
	if !a.noKey {
		settings["security"] = map[string]any{"auth": map[string]any{"selectedType": login}}
	}
	settings["privacy"] = map[string]any{"usageStatisticsEnabled": false}
	settings["general"] = map[string]any{"enableAutoUpdate": false}
	settings["context"] = map[string]any{"fileName": []string{"GEMINI.md", "AGENTS.md"}}
	a.Home[".gemini/settings.json"] = jsonOf(settings)
	return a
}

var (
	providerKeys = map[string]string{
		"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY", "google": "GOOGLE_GENERATIVE_AI_API_KEY",
		"openrouter": "OPENROUTER_API_KEY", "opencode": "OPENCODE_API_KEY",
	}
	variableInSettings = regexp.MustCompile(`\{env:(\w+)\}`)
)

// opencode serves many providers. If the settings choose a model, it gets only that provider's key.
func opencode() Agent {
	a := Agent{
		Command: []string{"opencode", "acp", "--pure"}, install: "opencode-ai", Home: map[string]string{},
		Env:         []string{"OPENCODE_DISABLE_AUTOUPDATE=1"},
		loginAdvice: "Run `opencode auth login`, or export your provider's key, such as ANTHROPIC_API_KEY.",
	}
	file := cmp.Or(os.Getenv("OPENCODE_CONFIG"), filepath.Join(userDir("XDG_CONFIG_HOME", ".config"), "opencode", "opencode.json"))
	settings := settingsIn(file, json.Unmarshal, "model", "provider")
	model, _ := settings["model"].(string)
	chosen, _, _ := strings.Cut(model, "/")
	providers, _ := settings["provider"].(map[string]any)
	maps.DeleteFunc(providers, func(name string, _ any) bool { return chosen != "" && name != chosen })
	found := len(providers) > 0
	for _, name := range slices.Sorted(maps.Keys(providerKeys)) {
		if (chosen == "" || name == chosen) && a.pass(providerKeys[name]) {
			found = true
		}
	}
	logins := map[string]any{}
	text, _ := os.ReadFile(filepath.Join(userDir("XDG_DATA_HOME", ".local/share"), "opencode", "auth.json")) // it may have none
	_ = json.Unmarshal(text, &logins)
	if maps.DeleteFunc(logins, func(name string, _ any) bool { return chosen != "" && name != chosen }); len(logins) > 0 {
		a.Home[".local/share/opencode/auth.json"], found = jsonOf(logins), true
	}
	settings["share"], settings["permission"] = "disabled", map[string]any{"edit": "ask", "bash": "ask"}
	a.Home[".config/opencode/opencode.json"] = jsonOf(settings)
	for _, match := range variableInSettings.FindAllStringSubmatch(jsonOf(settings), -1) {
		a.pass(match[1])
	}
	a.noKey = !found
	return a
}
