// Package api holds the gRPC schemas that a node serves: dkod.v1, which is
// frozen, and agentmesh.v1. The generated code is in the folders below.
package api

//go:generate buf generate
