package hosttools

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// HomeFile reads a file of the user's home, or nothing.
func HomeFile(name string) string {
	text, _ := os.ReadFile(filepath.Join(os.Getenv("HOME"), name)) // most machines have none
	return string(text)
}

// Variables returns this process's variables whose names start with one of the prefixes.
func Variables(prefixes ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}

var (
	// cargoFolder matches a mirror of crates that lies on this machine.
	cargoFolder = regexp.MustCompile(`(?m)^\s*(?:directory|local-registry) = ['"](.*)['"]$`)
	namesFiles  = regexp.MustCompile(`(?i)cert|_ca(_|info|file|path)|find_links|index|userconfig|config_file`).MatchString
	isSecret    = regexp.MustCompile(`^\w*(PASSWORD|TOKEN|CLIENT_CERT|CONFIG_FILE)\w*=|://[^/\s]+@`).MatchString
)

// CargoMirrors returns where the user's cargo finds crates, and nothing else of its settings: sandboxes can read the result.
func CargoMirrors() string {
	text := HomeFile(".cargo/config.toml")
	if home := os.Getenv("CARGO_HOME"); home != "" {
		content, _ := os.ReadFile(filepath.Join(home, "config.toml")) // most machines have none
		text = string(content)
	}
	var kept struct {
		Source     map[string]any `toml:"source,omitempty"`
		Registries map[string]struct {
			Index string `toml:"index"`
		} `toml:"registries,omitempty"`
	}
	_ = toml.Unmarshal([]byte(text), &kept) // the operator's own cargo will have complained
	mirrors, _ := toml.Marshal(kept)
	return string(mirrors) + "\n"
}

// NetworkVariables returns the user's proxies and certificates.
func NetworkVariables() []string {
	return Variables("SSL_CERT_", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CA",
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
}

// Registries returns the variables that choose pip's, uv's and npm's registries, but for those that hold a login.
func (t *Tools) Registries() []string {
	variables := Variables("PIP_", "UV_INDEX", "UV_DEFAULT_INDEX", "UV_FIND_LINKS", "UV_NO_INDEX")
	if registry := t.NpmRegistry(); registry != "" {
		variables = append(variables, "npm_config_registry="+registry)
	}
	return WithoutLogins(variables)
}

// WithoutLogins drops the variables that hold a password or a token.
func WithoutLogins(variables []string) []string {
	return slices.DeleteFunc(slices.Clone(variables), isSecret)
}

// File is a file or a folder of the host, with the name that a setting knows it by.
type File struct{ Name, Source string }

// FetchFiles returns what fetching reads besides the tools: the system's settings, and whatever the variables name.
func FetchFiles(variables []string) (files []File) {
	names := []string{"/etc/pip.conf", "/etc/uv"}
	for _, variable := range variables {
		if name, value, _ := strings.Cut(variable, "="); namesFiles(name) {
			names = append(names, strings.FieldsFunc(strings.ReplaceAll(value, "file://", ""), func(r rune) bool { return r == ' ' || r == ',' })...)
		}
	}
	for _, name := range names {
		if source, err := filepath.EvalSymlinks(name); err == nil && filepath.IsAbs(name) && !strings.HasPrefix(name, "/etc/ssl/certs") {
			files = append(files, File{name, source})
		}
	}
	return files
}
