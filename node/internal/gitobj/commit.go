package gitobj

import (
	"cmp"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Person is a commit's author or committer.
type Person struct{ Name, Email string }

// Nobody stands in where git knows no identity. Its address can belong to no account.
var Nobody = Person{"agentmesh", "agentmesh@localhost"}

func (p Person) String() string { return p.Name + " <" + p.Email + ">" }

// ParsePerson reads "Name <email>", and ignores what follows.
func ParsePerson(text string) (Person, bool) {
	name, rest, _ := strings.Cut(text, "<")
	email, _, closed := strings.Cut(rest, ">")
	p := Person{identText(name), identText(email)}
	if !closed || p.Name == "" || p.Email == "" {
		return Person{}, false
	}
	return p, true
}

// Commit describes a commit to encode.
type Commit struct {
	Tree    Hash
	Parents []Hash
	// Name, Email and Time are the author's.
	Name, Email string
	Time        time.Time
	// Committer defaults to Nobody, and Committed to Time.
	Committer Person
	Committed time.Time
	Message   string
}

// Encode gives the commit as git would store it. The author's text cannot add
// a header or break the one it is in.
func (c Commit) Encode() (Object, error) {
	committer := cmp.Or(c.Committer, Nobody)
	commit := object.Commit{
		Author:    object.Signature{Name: cmp.Or(identText(c.Name), "agent"), Email: identText(c.Email), When: c.Time.UTC()},
		Committer: object.Signature{Name: identText(committer.Name), Email: identText(committer.Email), When: cmp.Or(c.Committed, c.Time).UTC()},
		Message:   strings.ReplaceAll(c.Message, "\x00", ""),
		TreeHash:  plumbing.Hash(c.Tree),
	}
	for _, parent := range c.Parents {
		commit.ParentHashes = append(commit.ParentHashes, plumbing.Hash(parent))
	}
	return encodeWith(commit.Encode)
}

// DecodeCommit reads what Encode writes. Other headers are left out.
func DecodeCommit(o Object) (Commit, error) {
	var encoded plumbing.MemoryObject
	encoded.SetType(plumbing.ObjectType(o.Type))
	_, _ = encoded.Write(o.Data) // to memory
	var commit object.Commit
	err := commit.Decode(&encoded)
	c := Commit{
		Tree: Hash(commit.TreeHash), Name: commit.Author.Name, Email: commit.Author.Email, Time: commit.Author.When,
		Committer: Person{commit.Committer.Name, commit.Committer.Email}, Committed: commit.Committer.When, Message: commit.Message,
	}
	for _, parent := range commit.ParentHashes {
		c.Parents = append(c.Parents, Hash(parent))
	}
	return c, err
}

func identText(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if r < ' ' || r == '<' || r == '>' {
			return -1
		}
		return r
	}, text))
}
