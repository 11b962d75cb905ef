package workdir

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// masked stands in for a secret.
const masked = "[secret]"

// Secrets finds some values in a text. It is stored, so it must not give them away.
type Secrets []fingerprint

type fingerprint struct {
	Start  [3]byte           `json:"start"`
	Length int               `json:"length"`
	Sum    [sha256.Size]byte `json:"sum"`
}

// With adds values of at least three bytes.
func (s Secrets) With(values []string) Secrets {
	for _, value := range values {
		f := fingerprint{Length: len(value), Sum: sha256.Sum256([]byte(value))}
		if copy(f.Start[:], value); !slices.Contains(s, f) {
			s = append(s, f)
		}
	}
	return s
}

// find returns each place in a text that holds a secret.
func (s Secrets) find(text []byte) (found [][]byte) {
	for _, f := range s {
		for rest := text; ; rest = rest[1:] {
			i := bytes.Index(rest, f.Start[:])
			if i < 0 || len(rest)-i < f.Length {
				break
			}
			if rest = rest[i:]; sha256.Sum256(rest[:f.Length]) == f.Sum {
				found = append(found, rest[:f.Length])
			}
		}
	}
	return found
}

func (s Secrets) mask(text string) string {
	for _, secret := range s.find([]byte(text)) {
		text = strings.ReplaceAll(text, string(secret), masked)
	}
	return text
}

// Withhold keeps secrets in the folder, whichever command is run there later. Edits that
// add one are a *Leak and are left out of a patch, and a landing's message has them masked.
func (f *Folder) Withhold(secrets Secrets) error {
	if slices.Equal(f.state.Withheld, secrets) {
		return nil
	}
	f.state.Withheld = secrets
	return f.save()
}

// Leak is the error for edits that would send a withheld secret.
type Leak struct{ Files []Note }

func (e *Leak) Error() string {
	var text strings.Builder
	for _, file := range e.Files {
		fmt.Fprintf(&text, "%q: %s\n", file.Path, file.Text)
	}
	return text.String() + "Take the value out, and have the code read it from the environment."
}

// findLeaks notes the files that gain a withheld secret. One that has landed already is not the agent's doing.
func (f *Folder) findLeaks(ctx context.Context, snap *snapshot) error {
	secrets := f.state.Withheld
	if len(secrets) == 0 {
		return nil
	}
	snap.leaks = byName[Note]{}
	return f.git.eachBlob(ctx, after(snap.edits), func(n name, content []byte) error {
		var before string
		var err error
		from, found := snap.edits[n].from, len(secrets.find(content))
		if found > 0 && from.isFile() {
			before, err = f.git.feed(ctx, "", "cat-file", "blob", from.Hash)
		}
		if shown := secrets.mask(string(n)); shown != string(n) && !from.exists() {
			snap.leaks[n] = Note{shown, "its name holds a credential"}
		} else if found > len(secrets.find([]byte(before))) {
			snap.leaks[n] = Note{shown, "it holds a credential"}
		}
		return err
	})
}

func (snap *snapshot) leaking() (notes []Note) {
	for _, n := range snap.leaks.names() {
		notes = append(notes, snap.leaks[n])
	}
	return notes
}
