package graph

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/mod/modfile"
)

// manifest is what the graph needs of a project's description. One that does
// not parse is empty: saying so is the syntax check's job.
type manifest struct {
	family   family
	dir      string
	name     string        // as imports spell it
	requires []requirement // sorted by name
	entries  []string      // npm, Cargo: where the code starts, from dir
	replaces map[string]bool
	npm      npmSettings
	ts       tsConfig
}

type requirement struct {
	name, version string
	imported      string // what code calls it
	local         bool   // Cargo: it may be a crate of this tree
}

// pathAlias is an entry of a tsconfig's paths, or of a package's exports or imports. Its pattern has at most one star.
type pathAlias struct{ pattern, target string }

func (a pathAlias) apply(spec string) (string, bool) {
	prefix, suffix, wild := strings.Cut(a.pattern, "*")
	if !wild {
		return a.target, spec == a.pattern
	}
	rest, starts := strings.CutPrefix(spec, prefix)
	middle, ends := strings.CutSuffix(rest, suffix)
	return strings.ReplaceAll(a.target, "*", middle), starts && ends
}

// mostSpecificFirst orders patterns as Node and TypeScript try them: those with no star, then by the text before it.
func mostSpecificFirst(patterns []string) []string {
	fixed := func(pattern string) int {
		if star := strings.IndexByte(pattern, '*'); star >= 0 {
			return star
		}
		return maxManifestSize
	}
	slices.SortStableFunc(patterns, func(a, b string) int { return cmp.Or(fixed(b)-fixed(a), len(b)-len(a)) })
	return patterns
}

func manifestReader(p string) (family, func(*manifest, []byte)) {
	switch base := path.Base(p); {
	case base == "go.mod":
		return golang, (*manifest).readGoMod
	case base == "go.work":
		return golang, func(*manifest, []byte) {}
	case base == "package.json":
		return javascript, (*manifest).readPackageJSON
	case base == "pnpm-workspace.yaml":
		return javascript, (*manifest).readPNPMWorkspace
	case isTSConfig(p):
		return javascript, (*manifest).readTSConfig
	case base == "Cargo.toml":
		return rust, (*manifest).readCargo
	case base == "pyproject.toml":
		return python, (*manifest).readPyProject
	case strings.HasPrefix(base, "requirements") && strings.HasSuffix(base, ".txt"):
		return python, (*manifest).readRequirements
	case base == "pom.xml":
		return java, (*manifest).readPOM
	}
	return "", nil
}

// IsManifest reports whether the graph needs a file's content, in File.Manifest.
func IsManifest(path string) bool {
	family, _ := manifestReader(path)
	return family != ""
}

// maxManifestSize bounds the work that one manifest can cause.
const maxManifestSize = 1 << 20

func parseManifest(p string, content []byte) *manifest {
	family, read := manifestReader(p)
	m := &manifest{family: family, dir: path.Dir(p)}
	if len(content) > maxManifestSize {
		content = nil
	}
	read(m, bytes.TrimPrefix(content, []byte("\ufeff")))
	slices.SortStableFunc(m.requires, func(a, b requirement) int { return strings.Compare(a.name, b.name) })
	return m
}

func (g *Graph) manifestAt(p string) *manifest {
	g.note(manifestProbe, p)
	m, _ := g.manifests.Get([]byte(p))
	return m
}

// nearestManifest finds a manifest with one of the names in a folder or above it.
func (g *Graph) nearestManifest(dir string, names ...string) *manifest {
	for at := range upwards(dir) {
		for _, name := range names {
			if m := g.manifestAt(path.Join(at, name)); m != nil {
				return m
			}
		}
	}
	return nil
}

func (m *manifest) dependency(imported string) (requirement, bool) {
	for _, required := range m.requires {
		if required.imported == imported {
			return required, true
		}
	}
	return requirement{}, false
}

func (m *manifest) readGoMod(content []byte) {
	m.name = modfile.ModulePath(content)
	parsed, err := modfile.Parse("go.mod", content, nil)
	if err != nil {
		// The lax parser skips directives that are newer than it, and replacements.
		if parsed, err = modfile.ParseLax("go.mod", content, nil); err != nil {
			return
		}
	}
	for _, r := range parsed.Require {
		m.requires = append(m.requires, requirement{name: r.Mod.Path, imported: r.Mod.Path, version: r.Mod.Version})
	}
	m.replaces = map[string]bool{}
	for _, r := range parsed.Replace {
		m.replaces[r.Old.Path] = r.New.Version == ""
	}
}

// object is a JSON or TOML table, in which a value of an unexpected type reads as absent.
type object map[string]any

func (o object) object(keys ...string) object {
	for _, k := range keys {
		o, _ = o[k].(map[string]any)
	}
	return o
}

func (o object) text(k string) string {
	s, _ := o[k].(string)
	return s
}

func (o object) texts(k string) []string {
	var out []string
	items, _ := o[k].([]any)
	for _, item := range items {
		if s, ok := item.(string); ok {
			out = append(out, s)
		}
	}
	return out
}

func (o object) keys() []string { return slices.Sorted(maps.Keys(o)) }

// Each matches a string, which stays, or else what tsconfig allows beyond JSON.
var (
	jsonComments = regexp.MustCompile(`("(?:[^"\\]|\\.)*")|//[^\n]*|(?s:/\*.*?\*/)`)
	jsonCommas   = regexp.MustCompile(`("(?:[^"\\]|\\.)*")|,(\s*[}\]])`)
)

func parseJSON(content []byte) object {
	var o map[string]any
	if json.Unmarshal(content, &o) != nil {
		content = jsonCommas.ReplaceAll(jsonComments.ReplaceAll(content, []byte("$1")), []byte("$1$2"))
		if json.Unmarshal(content, &o) != nil {
			return nil
		}
	}
	return o
}

func parseTOML(content []byte) object {
	var o map[string]any
	if toml.Unmarshal(content, &o) != nil {
		return nil
	}
	return o
}

func (m *manifest) readCargo(content []byte) {
	o := parseTOML(content)
	m.name = crateName(cmp.Or(o.object("lib").text("name"), o.object("package").text("name")))
	m.entries = []string{cmp.Or(o.object("lib").text("path"), "src/lib.rs")}
	tables := []object{o.object("workspace"), o}
	for _, target := range o.object("target").keys() {
		tables = append(tables, o.object("target", target))
	}
	for _, table := range tables {
		for _, section := range []string{"dependencies", "dev-dependencies", "build-dependencies"} {
			for _, name := range table.object(section).keys() {
				detail := table.object(section, name)
				m.requires = append(m.requires, requirement{
					name: cmp.Or(detail.text("package"), name), imported: crateName(name),
					version: cmp.Or(table.object(section).text(name), detail.text("version")),
					local:   detail["path"] != nil || detail["workspace"] != nil,
				})
			}
		}
	}
}

func (m *manifest) readPyProject(content []byte) {
	o := parseTOML(content)
	lines := o.object("project").texts("dependencies")
	for _, groups := range []object{o.object("project", "optional-dependencies"), o.object("dependency-groups")} {
		for _, group := range groups.keys() {
			lines = append(lines, groups.texts(group)...)
		}
	}
	m.readRequirements([]byte(strings.Join(lines, "\n")))
	poetry := o.object("tool", "poetry")
	tables := []object{poetry.object("dependencies"), poetry.object("dev-dependencies")}
	for _, group := range poetry.object("group").keys() {
		tables = append(tables, poetry.object("group", group, "dependencies"))
	}
	for _, table := range tables {
		for _, name := range table.keys() {
			m.requirePython(name, cmp.Or(table.text(name), table.object(name).text("version")))
		}
	}
}

// pythonRequirement matches a name, its extras, and its versions up to a marker, option or comment.
var pythonRequirement = regexp.MustCompile(`(?m)^[ \t]*([A-Za-z0-9][\w.-]*)[ \t]*(?:\[[^\]\n]*\])?[ \t]*((?:[<>=!~(][^;#\\\r\n]*)?)(?:[;#\\@\r]|$)`)

func (m *manifest) readRequirements(content []byte) {
	for _, match := range pythonRequirement.FindAllSubmatch(content, -1) {
		version, _, _ := strings.Cut(string(match[2]), " --")
		m.requirePython(string(match[1]), strings.Trim(version, "() \t"))
	}
}

// pythonImportNames has the well-known distributions that are imported by another name.
var pythonImportNames = map[string]string{
	"pyyaml": "yaml", "pillow": "pil", "beautifulsoup4": "bs4", "scikit_learn": "sklearn", "scikit_image": "skimage",
	"opencv_python": "cv2", "pyjwt": "jwt", "attrs": "attr", "grpcio": "grpc", "psycopg2_binary": "psycopg2",
	"protobuf": "google", "djangorestframework": "rest_framework", "pyzmq": "zmq",
}

func (m *manifest) requirePython(name, version string) {
	normal := strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToLower(name))
	imported := cmp.Or(pythonImportNames[normal], strings.TrimPrefix(normal, "python_"))
	m.requires = append(m.requires, requirement{name: name, imported: imported, version: version})
}

func (m *manifest) readPOM(content []byte) {
	type dependency struct {
		Group    string `xml:"groupId"`
		Artifact string `xml:"artifactId"`
		Version  string `xml:"version"`
	}
	var pom struct {
		Properties struct {
			All []struct {
				XMLName xml.Name
				Value   string `xml:",chardata"`
			} `xml:",any"`
		} `xml:"properties"`
		Direct  []dependency `xml:"dependencies>dependency"`
		Managed []dependency `xml:"dependencyManagement>dependencies>dependency"`
	}
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(content, nil)))
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil } // coordinates are ASCII
	if decoder.Decode(&pom) != nil {
		return
	}
	for _, d := range slices.Concat(pom.Managed, pom.Direct) {
		group, version := strings.TrimSpace(d.Group), strings.TrimSpace(d.Version)
		for _, property := range pom.Properties.All {
			version = strings.ReplaceAll(version, "${"+property.XMLName.Local+"}", strings.TrimSpace(property.Value))
		}
		m.requires = append(m.requires, requirement{name: group + ":" + strings.TrimSpace(d.Artifact), imported: group, version: version})
	}
}
