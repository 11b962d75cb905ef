// Package state is the replicated state machine: git objects, versions,
// changesets, events and authority, kept in Badger.
//
// Proposers decide and Apply only checks and writes. It never parses source,
// reads a clock or runs a command, so every node that applies the same entries
// holds the same bytes.
package state
