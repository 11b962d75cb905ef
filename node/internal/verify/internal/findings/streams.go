package findings

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// stream is the output of one program, among those that a workspace's script runs.
type stream struct {
	Source
	lines []string
}

// maxStreams bounds the work that made-up prefixes can cause.
const maxStreams = 1000

// announcements match the first line that a runner of workspaces puts a package's prefix on. A prefix
// is trusted only once it is announced, since many a compiler's "FILE:LINE:" looks like one.
var announcements = []struct {
	pattern         *regexp.Regexp
	prefix, project string // as templates
}{
	{regexp.MustCompile(`^(\S+) ([\w:.-]+)\$ `), "$1 $2:", "$1"},                          // pnpm, which names the folder
	{regexp.MustCompile(`^([^\s:]+):(\S+): cache (?:miss|hit|bypass)\b`), "$1:$2:", "$1"}, // turbo
	{regexp.MustCompile(`^([^\s:]+): (?:> \S+@|\$ |yarn run )`), "$1:", "$1"},             // lerna
	{regexp.MustCompile(`^(@[\w.-]+/[\w.-]+):(?: |$)`), "$1:", "$1"},                      // lerna, under a tool that prints no banner
	{regexp.MustCompile(`^\[([^\s\]]+)\]:(?: |$)`), "[$1]:", "$1"},                        // yarn
}

// streams takes interleaved output apart, and removes the prefixes. The first stream has the lines with none.
func (s Source) streams(lines []string) []stream {
	all, byPrefix := []*stream{{Source: s}}, map[string]*stream{}
	for _, line := range lines {
		owner, text := ownerOf(line, byPrefix)
		if owner == nil && len(all) < maxStreams {
			if prefix, project := announced(line); prefix != "" && byPrefix[prefix] == nil {
				byPrefix[prefix] = &stream{Source: s.inProject(project)}
				all = append(all, byPrefix[prefix])
				owner, text = ownerOf(line, byPrefix)
			}
		}
		if owner == nil {
			owner = all[0]
		}
		owner.lines = append(owner.lines, text)
	}
	var split []stream
	for _, each := range all {
		split = append(split, each.byNpmScript()...)
	}
	return split
}

func announced(line string) (prefix, project string) {
	for _, a := range announcements {
		if match := a.pattern.FindStringSubmatchIndex(line); match != nil {
			return string(a.pattern.ExpandString(nil, a.prefix, line, match)), string(a.pattern.ExpandString(nil, a.project, line, match))
		}
	}
	return "", ""
}

func ownerOf(line string, byPrefix map[string]*stream) (*stream, string) {
	prefix, rest, found := strings.Cut(line, ": ")
	if found {
		prefix += ":"
	}
	if owner := byPrefix[prefix]; owner != nil {
		return owner, rest
	}
	return nil, line
}

// inProject moves to a package's folder. Given only its name, it takes the one folder that is called so, if there is one.
func (s Source) inProject(name string) Source {
	if dir := path.Join(s.Dir, name); s.has(path.Join(dir, "package.json")) {
		s.Dir = dir
		return s
	}
	var dirs []string
	suffix := "/" + path.Base(name) + "/package.json"
	for _, p := range s.Paths {
		if strings.HasSuffix(p, suffix) || p == suffix[1:] {
			dirs = append(dirs, path.Dir(p))
		}
	}
	if len(dirs) == 1 {
		s.Dir = dirs[0]
	}
	return s
}

var (
	npmBanner = regexp.MustCompile(`^> \S+@\S* \S+$`)
	npmFolder = regexp.MustCompile(`^npm (?:error|ERR!) path (/.*)$`)
)

// byNpmScript splits off each script that npm says has failed, since it also says in which folder.
func (s stream) byNpmScript() []stream {
	var split []stream
	done, start := 0, 0
	for i, line := range s.lines {
		if npmBanner.MatchString(line) {
			start = i
		} else if match := npmFolder.FindStringSubmatch(line); match != nil && len(split) < maxStreams {
			if dir, ok := strings.CutPrefix(match[1], s.Root+"/"); ok {
				script := stream{s.Source, s.lines[start:i]}
				script.Dir = dir
				split = append(split, stream{s.Source, s.lines[done:start]}, script)
				done, start = i, i
			}
		}
	}
	return slices.Concat(split, []stream{{s.Source, s.lines[done:]}})
}
