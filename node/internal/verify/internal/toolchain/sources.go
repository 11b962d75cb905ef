package toolchain

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
)

var (
	sourceKey  = regexp.MustCompile(`(?i)dependenc|overrides|resolution|resolved|catalog|source|index|registr|find-links|patch|replace|requires|wheels|sdist|files`)
	remarkKey  = regexp.MustCompile(`^/packages/.*/(funding|deprecated)(/|$)|^/(project/urls|publishConfig|scripts)/`)
	address    = regexp.MustCompile(`(?i)(git\+|\bgit)?(?:[a-z]*://(?:[^/@\s"']*@)?|\bgit@)([^/\s"'#?]+)([^\s"'#?@]*)`)
	shorthand  = regexp.MustCompile(`^(?:(?:github|gitlab|bitbucket|gist):[^#\s]+|[\w-][\w.-]*/[\w.-]+)`)
	publicHost = regexp.MustCompile(`^[a-z][a-z0-9.-]*\.(org|com|io)$`)
	comment    = regexp.MustCompile(`(?m)(^|\s)#.*`)
)

// NewSource refuses a change that would have the node fetch from a host or a git repository
// which neither the head nor the node's own settings name: a change must not choose whom the node contacts.
func (p Project) NewSource(head, tree *Tree, nodeSettings func() string) *Refusal {
	// The install would not read the change's settings, but the next one would once they had landed.
	isInput := func(file string) bool {
		return p.Settings != nil && p.Settings(file) || slices.Contains(p.Manifests, file)
	}
	changed := tree.Under(".", func(file string) bool { return head.Files[file] != tree.Files[file] && isInput(file) })
	if len(changed) == 0 || p.Repositories != nil || p.IsGo() { // these reach only what the node offers them
		return nil
	}
	known := sourcesIn("", nodeSettings())
	locked := false
	for _, file := range head.Under(".", isInput) {
		found := sourcesIn(file, head.Text(file))
		maps.Copy(known, found)
		locked = locked || isLock(file) && len(found) > 0
	}
	for _, file := range changed {
		for _, source := range slices.Sorted(maps.Keys(sourcesIn(file, tree.Text(file)))) {
			// A project's first dependency brings its tool's default registry into the lock file.
			if first := isLock(file) && !locked && publicHost.MatchString(source); !known[source] && !first {
				return &Refusal{file, "the change fetches from " + source + ", which the head does not use",
					"Use a version from the project's registry, or have an operator land or pull the change."}
			}
		}
	}
	return nil
}

func isLock(file string) bool { return strings.Contains(path.Base(file), "lock") }

// sourcesIn returns the hosts and the git repositories that a manifest takes packages from.
func sourcesIn(file, text string) map[string]bool {
	found := map[string]bool{}
	note := func(key, value string) {
		for _, match := range address.FindAllStringSubmatch(value, -1) {
			if match[1] != "" || strings.HasSuffix(key, "/git") || strings.HasSuffix(match[3], ".git") {
				match[2] += strings.TrimSuffix(match[3], ".git")
			}
			found[strings.ToLower(match[2])] = true
		}
		if path.Base(file) == "package.json" && !strings.Contains(key, "patch") && !strings.Contains(key, "/files") && shorthand.MatchString(value) {
			found[shorthand.FindString(value)] = true
		}
	}
	var parsed any
	switch extension := path.Ext(file); {
	case extension == ".json" && json.Unmarshal([]byte(text), &parsed) == nil,
		extension == ".yaml" && yaml.Unmarshal([]byte(text), &parsed) == nil,
		(extension == ".toml" || extension == ".lock") && toml.Unmarshal([]byte(text), &parsed) == nil:
		visitTexts("", parsed, func(key, value string) {
			if sourceKey.MatchString(key) && !remarkKey.MatchString(key) {
				note(key, value)
			}
		})
	case strings.Contains(file, ".yarn/"): // programs and archives
	case IsSettings(file) && extension != ".py" && extension != ".cfg" || file == "" || extension == ".txt":
		note("", comment.ReplaceAllString(text, ""))
	}
	return found
}

// visitTexts calls visit for each string in a decoded document, with the keys that lead to it.
func visitTexts(key string, value any, visit func(key, value string)) {
	switch value := value.(type) {
	case string:
		visit(key, value)
	case []any:
		for _, item := range value {
			visitTexts(key, item, visit)
		}
	case map[string]any:
		for name, item := range value {
			visitTexts(key+"/"+name, item, visit)
		}
	}
}
