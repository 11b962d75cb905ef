package search

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// place is a file that a task names: in a frame, a compiler's message, a link or a sentence.
type place struct {
	path  string
	line  int    // 0 if none is given
	names string // the text in which its function may be named
	// outermostFirst is for a frame of a trace that ends with the call that failed, as Python's does.
	outermostFirst bool
	inTrace        bool
}

// maxLinePlaces bounds the work for a line that is a list of files.
const maxLinePlaces = 8

var (
	// The line follows as in a.go:12, "a.py", line 12, a.ts(12,3), a.cs:line 12 and a.rb#L12.
	placePattern = regexp.MustCompile(`([\pL\d_@$+./\\-]*[\pL\d_]\.[A-Za-z]\w*)(?:(?::|["']?, line |\(|:line |#L)(\d{1,7})\b)?`)
	lineInWords  = regexp.MustCompile(`\b[Ll]ine (\d{1,7})\b`)
	inFunction   = regexp.MustCompile(`^["']?[,:]? in [\w<]`)
	framePrefix  = regexp.MustCompile(`^(at|File|from) `)
)

func placesIn(line, previous string) []place {
	if !strings.Contains(line, ".") {
		return nil
	}
	var places []place
	for _, at := range placePattern.FindAllStringSubmatchIndex(line, 8*maxLinePlaces) {
		p := place{path: strings.ReplaceAll(line[at[2]:at[3]], `\`, "/"), names: line[:at[0]] + " " + line[at[1]:]}
		if syntax.LanguageOf(p.path) == "" || len(places) == maxLinePlaces {
			continue
		}
		if at[4] >= 0 {
			p.line, _ = strconv.Atoi(line[at[4]:at[5]])
		} else if said := lineInWords.FindStringSubmatch(line); said != nil {
			p.line, _ = strconv.Atoi(said[1])
		}
		if p.outermostFirst = inFunction.MatchString(line[at[1]:]); p.outermostFirst {
			p.names, _, _ = strings.Cut(line[at[1]:], "(")
		} else if p.line > 0 && len(strings.Fields(line)) <= 2 && !strings.Contains(line, "(") {
			p.names = previous // Go and Rust give the function a line of its own
		}
		places = append(places, p)
	}
	return places
}

// isFrame tells a line of a stack trace from a sentence that names a file.
func isFrame(line string, places []place) bool {
	if len(places) == 0 {
		return strings.HasPrefix(line, "Traceback (") || strings.HasPrefix(line, `File "`)
	}
	first, _, _ := strings.Cut(strings.ReplaceAll(line, `\`, "/"), " ")
	p := places[0]
	leads := framePrefix.MatchString(line) || strings.Contains(first, p.path)
	return leads && (p.outermostFirst && strings.Contains(p.path, "/") || p.line > 0 && (framePrefix.MatchString(line) || len(strings.Fields(line)) <= 2))
}

// frameDecay is how fast frames count for less, going outward from the call that failed.
const frameDecay = 0.25

// notePlaces credits the files that a task names, and the symbols that its frames and line numbers point at.
// The call that failed leads only in a bare trace: where a report says more, the fault is often in what it names.
func (l *locator) notePlaces(places []place, bareTrace bool) {
	if len(places) == 0 {
		return
	}
	if slices.ContainsFunc(places, func(p place) bool { return p.outermostFirst }) {
		places = slices.Clone(places)
		slices.Reverse(places)
	}
	byBase := l.filesByBase(places)
	depth, failedFound := 0, false
	for _, p := range places {
		files := filesAt(p.path, byBase[path.Base(p.path)])
		innermost := bareTrace && p.inTrace && !failedFound
		for _, file := range files {
			symbol, ok := p.symbolIn(l.symbolsOf(file))
			if !ok && p.line > 0 && p.outermostFirst {
				continue
			}
			share := 1 / float32(len(files))
			if p.line == 0 && !p.outermostFirst {
				l.namedFiles[file] = max(l.namedFiles[file], share)
			}
			if !ok {
				continue
			}
			if c := l.candidate(file, symbol); c != nil && c.placed == 0 {
				c.placed = share / (1 + frameDecay*float32(depth))
				depth++
				if innermost {
					c.failed, failedFound = share, true
				}
			}
		}
	}
}

// filesByBase lists, in order, the tree's files that have the name of one of the places.
func (l *locator) filesByBase(places []place) map[string][]string {
	files := make(map[string][]string)
	for _, p := range places {
		files[path.Base(p.path)] = nil
	}
	for _, p := range l.index.parts {
		for n := range p.files {
			base := path.Base(p.files[n].path)
			if known, asked := files[base]; asked && !p.dead.has(uint32(n)) {
				files[base] = append(known, p.files[n].path)
			}
		}
	}
	for _, paths := range files {
		slices.Sort(paths)
	}
	return files
}

// maxNamesakeFiles is how many files a path may fit and still say something.
const maxNamesakeFiles = 4

// filesAt picks the files whose paths end most like one from another machine. A shared name
// alone is enough only if one of the paths has no folder: else it is some library's file.
func filesAt(given string, namesakes []string) []string {
	theirs := strings.Split(strings.TrimPrefix(given, "./"), "/")
	var best []string
	longest := 0
	for _, file := range namesakes {
		ours := strings.Split(file, "/")
		shared := 0
		for shared < min(len(ours), len(theirs)) && ours[len(ours)-1-shared] == theirs[len(theirs)-1-shared] {
			shared++
		}
		if shared < min(2, len(ours), len(theirs)) || shared < longest {
			continue
		}
		if shared > longest {
			best, longest = nil, shared
		}
		best = append(best, file)
	}
	if len(best) > maxNamesakeFiles {
		return nil
	}
	return best
}

// symbolIn trusts a function's name over the line, since a trace is often from another version.
func (p place) symbolIn(symbols []syntax.Symbol) (int, bool) {
	if p.line == 0 && !p.outermostFirst {
		return 0, false
	}
	names := make(map[string]bool)
	for _, name := range nameParts(p.names) {
		names[name] = true
	}
	named, around, nearest := -1, -1, 0
	for i := range symbols {
		s := &symbols[i]
		distance := max(s.Line-p.line, p.line-s.EndLine, 0)
		if distance == 0 {
			around = i
		}
		if s.Kind == syntax.Function && names[s.Name] && (named < 0 || distance <= nearest) {
			named, nearest = i, distance
		}
	}
	if named >= 0 {
		return named, true
	}
	return around, around >= 0
}
