package verify

import "time"

// Listing is what a node runs for a tree.
type Listing struct {
	Setup []Listed
	Gates []Listed
	// Problems keep the gates from running on this node. Each names its cause and the next step.
	Problems []string
}

// Listed is one command of a Listing.
type Listed struct {
	Name     string // of the step that reports it
	Run      string // for sh, at the root of the tree; empty for a step that runs no command
	From     string // the file that it comes from
	Required bool
	Network  bool
	Timeout  time.Duration
}
