package runner

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/node/workdir"
)

// fingerprint finds a secret in a text. It stays with the attempt's folder, so it must not give the secret away.
type fingerprint struct {
	Start  [3]byte
	Length int
	Sum    [sha256.Size]byte
}

type fingerprints []fingerprint

func (prints fingerprints) with(secrets []string) fingerprints {
	for _, secret := range secrets {
		f := fingerprint{Length: len(secret), Sum: sha256.Sum256([]byte(secret))}
		if copy(f.Start[:], secret); !slices.Contains(prints, f) {
			prints = append(prints, f)
		}
	}
	return prints
}

// count says how often the secrets are in a text.
func (prints fingerprints) count(text []byte) (found int) {
	for _, f := range prints {
		for rest := text; ; rest = rest[1:] {
			i := bytes.Index(rest, f.Start[:])
			if i < 0 || len(rest)-i < f.Length {
				break
			}
			if rest = rest[i:]; sha256.Sum256(rest[:f.Length]) == f.Sum {
				found++
			}
		}
	}
	return found
}

// addedTo reports whether a text has a secret more often than a blob has. One that has landed already is not the agent's doing.
func (prints fingerprints) addedTo(ctx context.Context, blob string, text []byte) bool {
	found := prints.count(text)
	if found == 0 {
		return false
	}
	before, _ := git(ctx, "cat-file", "blob", blob) // a new file has none
	return found > prints.count(before)
}

// folderBase is git's name for the version that a work folder is at.
const folderBase = "refs/agentmesh/base"

// inEdits lists the files that the agent has put a secret into.
func (prints fingerprints) inEdits(ctx context.Context, edits workdir.Edits) (notes []workdir.Note) {
	for _, edit := range edits {
		target, notLink := os.Readlink(edit.Path)
		text := []byte(target)
		if notLink != nil && edit.Text != "deleted" {
			text, _ = os.ReadFile(edit.Path) // git has just read it
		}
		if edit.Text == "added" && prints.count([]byte(edit.Path)) > 0 {
			notes = append(notes, workdir.Note{Path: "[secret]", Text: "its name holds a credential"})
		} else if prints.addedTo(ctx, folderBase+":"+edit.Path, text) {
			notes = append(notes, workdir.Note{Path: edit.Path, Text: "it holds a credential"})
		}
	}
	return notes
}

// inChange says where a landing would publish a secret, if it would.
func (prints fingerprints) inChange(ctx context.Context, edits workdir.Edits) (places string) {
	for _, note := range prints.inEdits(ctx, edits) {
		places += fmt.Sprintf("%q: %s\n", note.Path, note.Text)
	}
	// The landing reports a history that git cannot read.
	if messages, _ := git(ctx, "log", "--format=%B", folderBase+"..HEAD", "--"); prints.count(messages) > 0 {
		places += "A commit's message holds a credential. `git reset --soft " + folderBase + "` drops the messages, and keeps the edits.\n"
	}
	return places
}

var (
	startOfFile = regexp.MustCompile(`(?m)^diff --git .*`)
	blobsOfFile = regexp.MustCompile(`(?m)^index ([0-9a-f]+)\.\.([0-9a-f]+)`)
)

// dropFrom returns a patch without the files that gain a secret. It judges by their blobs, since a binary file's part is compressed.
func (prints fingerprints) dropFrom(ctx context.Context, patch []byte) (kept []byte) {
	starts := append(startOfFile.FindAllIndex(patch, -1), []int{len(patch)})
	for i, start := range starts[:len(starts)-1] {
		part := patch[start[0]:starts[i+1][0]]
		holds := prints.count(patch[start[0]:start[1]]) > 0
		if blobs := blobsOfFile.FindSubmatch(part); blobs != nil && !holds {
			after, _ := git(ctx, "cat-file", "blob", string(blobs[2])) // a deleted file has none
			holds = prints.addedTo(ctx, string(blobs[1]), after)
		}
		if !holds {
			kept = append(kept, part...)
		}
	}
	return kept
}
