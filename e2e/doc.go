// Package e2e tests the built binary: real processes, on loopback, driven
// through the command line and the Go SDK as users would.
package e2e
