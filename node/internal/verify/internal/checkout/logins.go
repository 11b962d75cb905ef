package checkout

import (
	"encoding/xml"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/hosttools"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/repository"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// logins is the part of the node's own settings that a project's package manager gets while it fetches.
type logins struct {
	env   []string
	home  map[string]string
	cargo string
}

func (h *Host) logins(p toolchain.Project) logins {
	l := logins{home: map[string]string{}}
	for _, name := range p.Logins {
		if !strings.HasPrefix(name, ".") {
			l.env = append(l.env, hosttools.Variables(name)...)
		} else if text := hosttools.HomeFile(name); text != "" {
			l.home[name] = text
		}
	}
	// The registry may be set in a file that is not passed on. The project's own settings still come first.
	if slices.ContainsFunc(p.Needs, func(t toolchain.Tool) bool { return t.Program == "npm" }) {
		if registry, err := url.Parse(h.tools.NpmRegistry()); err == nil && registry.Host != "" {
			l.home[".npmrc"] = fmt.Sprintf("registry=%s\n%s", registry, l.home[".npmrc"])
			l.home[".yarnrc.yml"] = fmt.Sprintf("npmRegistryServer: %q\nunsafeHttpWhitelist: [%q]\n", registry, registry.Hostname())
		}
	}
	if filepath.Base(p.From) == "Cargo.toml" {
		l.cargo = hosttools.CargoMirrors()
	}
	return l
}

func (l logins) text() string {
	return strings.Join(slices.Concat(l.env, slices.Collect(maps.Values(l.home)), []string{l.cargo}), "\n")
}

// write lays out a home folder. Cargo's mirrors go with its downloads, since it needs them offline too.
func (l logins) write(home, cache string) error {
	if l.cargo != "" {
		if err := writeFiles(cache, map[string]string{"cargo/config.toml": l.cargo}); err != nil {
			return err
		}
	}
	return writeFiles(home, l.home)
}

// newRelay returns the Maven repository that the workspace's builds see, or nil if none needs one.
func (w *Workspace) newRelay() *repository.Proxy {
	var named []string
	if w.Setup != "" || !slices.ContainsFunc(w.Projects, func(p toolchain.Project) bool { return p.Repositories != nil }) {
		return nil
	}
	for _, p := range w.Projects {
		named = append(named, p.Repositories...)
	}
	return &repository.Proxy{
		Cache: filepath.Join(w.store.dir, "maven"), Local: filepath.Join(os.Getenv("HOME"), ".m2", "repository"),
		Upstreams: mavenUpstreams(hosttools.HomeFile(".m2/settings.xml"), w.layer.Answers, named),
	}
}

// mavenUpstreams applies the node's settings.xml to the tools' default repositories and those that the head names.
func mavenUpstreams(text string, defaults, named []string) (upstreams []string) {
	type source struct {
		ID  string `xml:"id"`
		URL string `xml:"url"`
		Of  string `xml:"mirrorOf"`
	}
	var settings struct {
		Mirrors      []source `xml:"mirrors>mirror"`
		Repositories []source `xml:"profiles>profile>repositories>repository"`
		Servers      []struct {
			ID       string `xml:"id"`
			Username string `xml:"username"`
			Password string `xml:"password"`
		} `xml:"servers>server"`
	}
	_ = xml.Unmarshal([]byte(text), &settings) // the operator's own Maven will have complained
	fromEnv := func(value string) string {
		return mavenVariable.ReplaceAllStringFunc(strings.TrimSpace(value), func(use string) string { return os.Getenv(use[len("${env.") : len(use)-1]) })
	}
	for _, s := range slices.Concat(settings.Mirrors, settings.Repositories) {
		address, err := url.Parse(fromEnv(s.URL))
		if err != nil {
			continue
		}
		for _, server := range settings.Servers {
			if server.ID == s.ID {
				address.User = url.UserPassword(fromEnv(server.Username), fromEnv(server.Password))
			}
		}
		upstreams = append(upstreams, address.String())
		if of := strings.Split(s.Of, ","); slices.Contains(of, "*") || slices.Contains(of, "external:*") {
			defaults, named = nil, nil
		} else if slices.Contains(of, "central") && len(defaults) > 0 {
			defaults = defaults[1:] // both tools name it first
		}
	}
	return slices.Concat(upstreams, defaults, named)
}

var mavenVariable = regexp.MustCompile(`\$\{env\.\w+\}`)
