package toolchain

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// requirements is what pip is to fetch. pip would build a folder or a repository with
// the network, so its files are taken apart: the tree's packages are installed afterwards.
type requirements struct {
	files                       []string // that were read
	options, lines, constraints []string
	localDirs                   []string
	refusal                     *Refusal
}

var (
	plainRequirement = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*\s*(\[[\w.,\s-]*\])?[\s\w.*,<>=!~()+]*(;[^@/:]*)?$`)
	requirementName  = regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)\s*(?:\[(.*?)\])?`)
	requirementNoise = regexp.MustCompile(`(^|\s)#.*|\s--hash[= ]\S+`)
	includedFile     = regexp.MustCompile(`^(?:-([rc])|--(r)equirement|--(c)onstraint)[ =]*(\S+)$`)
	indexOption      = regexp.MustCompile(`^(-[if]|--(index-url|extra-index-url|find-links|trusted-host|no-index|pre))\b`)
	localRequirement = regexp.MustCompile(`^(?:(?:-e|--editable)[ =]*(?:file:)?([\w.][^:\[\s]*)|(\.[^:\[\s]*))(?:\[(.*)\])?$`)
	wheelRequirement = regexp.MustCompile(`^([\w.-]+\s*@\s*)?[^-\s]\S*\.whl$`)
	nameSeparators   = regexp.MustCompile(`[-_.]+`)
)

// packageName returns the name in a requirement, as an index spells it.
func packageName(requirement string) string {
	if match := requirementName.FindStringSubmatch(requirement); match != nil {
		return nameSeparators.ReplaceAllString(strings.ToLower(match[1]), "-")
	}
	return ""
}

func readRequirements(t *Tree, dir string) requirements {
	var r requirements
	r.read(t, dir, path.Join(dir, "requirements.txt"), &r.lines)
	for _, group := range append([]string{"base"}, testGroups...) {
		for _, name := range []string{"requirements-%.txt", "requirements_%.txt", "%-requirements.txt", "%_requirements.txt", "requirements/%.txt", "%/requirements.txt"} {
			r.read(t, dir, path.Join(dir, strings.Replace(name, "%", group, 1)), &r.lines)
		}
	}
	return r
}

func (r *requirements) read(t *Tree, dir, file string, into *[]string) {
	if !t.Has(file) || slices.Contains(r.files, file) {
		return
	}
	r.files = append(r.files, file)
	for line := range strings.Lines(strings.NewReplacer("\\\r\n", " ", "\\\n", " ", "\r", "\n").Replace(t.Text(file))) {
		line = strings.TrimSpace(requirementNoise.ReplaceAllString(line, ""))
		included, local := includedFile.FindStringSubmatch(line), localRequirement.FindStringSubmatch(line)
		switch {
		case included != nil && strings.Join(included[1:4], "") == "c":
			r.read(t, dir, path.Join(path.Dir(file), included[4]), &r.constraints)
		case included != nil:
			r.read(t, dir, path.Join(path.Dir(file), included[4]), into)
		case indexOption.MatchString(line) && !strings.Contains(line, "-binary"):
			r.options = append(r.options, line)
		case local != nil && !wheelRequirement.MatchString(line):
			r.localDirs = append(r.localDirs, path.Join(dir, local[1]+local[2]))
			if local[3] != "" {
				*into = append(*into, ownPackage+"["+local[3]+"]")
			}
		case line != "" && !strings.HasPrefix(line, "--"):
			*into = append(*into, line)
		}
	}
}

// ownPackage stands for the project's own package, in a requirement that asks for its extras.
const ownPackage = "agentmesh-own-package"

// addDeclared adds what the tree's packages declare, and takes their own names out.
func (r *requirements) addDeclared(packages []pyproject) {
	own := map[string]pyproject{ownPackage: packages[0]}
	wanted := r.lines
	for _, m := range packages {
		own[packageName(m.Project.Name)] = m
		wanted = slices.Concat(wanted, m.Project.Dependencies, m.Tool.Uv.Dev)
		groups := slices.Clone(testGroups)
		for i := 0; i < len(groups); i++ {
			wanted = append(wanted, m.Project.Extras[groups[i]]...)
			for _, entry := range m.Groups[groups[i]] {
				table, _ := entry.(map[string]any)
				if text, ok := entry.(string); ok {
					wanted = append(wanted, text)
				} else if group, ok := table["include-group"].(string); ok && !slices.Contains(groups, group) {
					groups = append(groups, group)
				}
			}
		}
	}
	delete(own, "")
	r.lines = nil
	for i, seen := 0, map[string]bool{}; i < len(wanted); i++ {
		line := wanted[i]
		m, isOwn := own[packageName(line)]
		switch {
		case seen[line]:
		case isOwn:
			for extra := range strings.SplitSeq(requirementName.FindStringSubmatch(line)[2], ",") {
				wanted = append(wanted, m.Project.Extras[strings.TrimSpace(extra)]...)
			}
		case plainRequirement.MatchString(line) && !isArchive(line) || wheelRequirement.MatchString(line):
			r.lines = append(r.lines, line)
		default:
			r.refusal = &Refusal{Cause: "pip would run the code of " + line + " while it has the network",
				Advice: "Use a published wheel, or have an operator install it with setup: in the policy."}
		}
		seen[line] = true
	}
	r.constraints = slices.DeleteFunc(r.constraints, func(line string) bool { return !plainRequirement.MatchString(line) })
}

var isArchive = regexp.MustCompile(`(?i)\.(zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma)\b`).MatchString
