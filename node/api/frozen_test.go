package api_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// dkodFingerprint is that of the schema in dkod-io/dkod-engine at 3a8323a.
const dkodFingerprint = "2000fc5aebaa9ebefd8b4e62caeb700d927cd4ce6f6058f1ff8cc36f7effe1f1"

func TestDkodsSchemaIsUnchangedOnTheWire(t *testing.T) {
	var lines []string
	for _, file := range []protoreflect.FileDescriptor{dkodv1.File_dkod_v1_agent_proto, dkodv1.File_dkod_v1_types_proto} {
		lines = append(lines, describe(protodesc.ToFileDescriptorProto(file))...)
	}
	slices.Sort(lines)
	if got := fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n")))); got != dkodFingerprint {
		t.Errorf("dkod.v1 now has the fingerprint %s. It is frozen: put new calls and fields in agentmesh.v1", got)
	}
}

// describe gives a line for each thing that a client depends on.
func describe(file *descriptorpb.FileDescriptorProto) (lines []string) {
	for _, service := range file.Service {
		for _, m := range service.Method {
			lines = append(lines, fmt.Sprintf("%s %s %s %s %t", service.GetName(), m.GetName(), m.GetInputType(), m.GetOutputType(), m.GetServerStreaming()))
		}
	}
	for _, enum := range file.EnumType {
		for _, value := range enum.Value {
			lines = append(lines, fmt.Sprintf("%s %s %d", enum.GetName(), value.GetName(), value.GetNumber()))
		}
	}
	for messages := file.MessageType; len(messages) > 0; messages = slices.Concat(messages[1:], messages[0].NestedType) {
		for _, f := range messages[0].Field {
			lines = append(lines, fmt.Sprintf("%s %s %d %s %s %s %t",
				messages[0].GetName(), f.GetName(), f.GetNumber(), f.GetLabel(), f.GetType(), f.GetTypeName(), f.OneofIndex != nil))
		}
	}
	return lines
}
