// Package record is the schema of all that Raft carries and the state machine
// stores. Data written by a release must open in every later one, so a field's
// number and meaning never change.
package record

//go:generate buf generate
