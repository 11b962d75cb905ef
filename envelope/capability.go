package envelope

import (
	"encoding/json"
	"slices"
	"strings"
)

// Capability describes one thing that a peer can do. The order of its fields is
// part of the digest.
type Capability struct {
	ID                string   `json:"id"`
	Summary           string   `json:"summary"`
	Outcome           string   `json:"outcome"`
	Version           string   `json:"version,omitempty"`
	ContextNeeded     []string `json:"context_needed,omitempty"`
	ArtifactsExpected []string `json:"artifacts_expected,omitempty"`
	ExecutionOutline  []string `json:"execution_outline,omitempty"`
	Constraints       []string `json:"constraints,omitempty"`
	Examples          []string `json:"examples,omitempty"`
	Requirements      []string `json:"requirements,omitempty"`
	Digest            string   `json:"digest,omitempty"`
}

// Seal checks the record, and returns it in normal form with its digest set.
func (c Capability) Seal() (Capability, error) {
	var failed *Error
	sealed := readCapability(readFields("the capability's ", encodePlain(c), &failed))
	if failed != nil {
		return Capability{}, failed
	}
	sealed.Digest = sealed.digest()
	return sealed, nil
}

// readCapability returns a record in normal form, without its digest.
func readCapability(f fields) Capability {
	requirements := f.list("requirements")
	distinct := slices.Compact(slices.Sorted(slices.Values(withoutBlanks(requirements))))
	if len(distinct) != len(requirements) {
		f.fail("requirements", "has a blank or repeated entry")
	}
	return Capability{
		ID:                f.required("id"),
		Summary:           f.required("summary"),
		Outcome:           f.required("outcome"),
		Version:           f.trimmed("version"),
		ContextNeeded:     withoutBlanks(f.list("context_needed")),
		ArtifactsExpected: withoutBlanks(f.list("artifacts_expected")),
		ExecutionOutline:  withoutBlanks(f.list("execution_outline")),
		Constraints:       withoutBlanks(f.list("constraints")),
		Examples:          withoutBlanks(f.list("examples")),
		Requirements:      distinct,
	}
}

// digest hashes a record in normal form. AGH defines the hashed bytes as what
// json.Marshal writes, HTML escapes included; they are not JCS.
func (c Capability) digest() string {
	c.Digest = ""
	encoded, _ := json.Marshal(c) // strings always encode
	return "sha256:" + hashHex(encoded)
}

func isBlank(s string) bool {
	return strings.TrimSpace(s) == ""
}
