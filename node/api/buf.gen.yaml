# dkod.v1 declares no options, so its Go package is named here.
version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: &options
      - paths=source_relative
      - Mdkod/v1/agent.proto=github.com/agentmesh/agentmesh/node/api/dkod/v1;dkodv1
      - Mdkod/v1/types.proto=github.com/agentmesh/agentmesh/node/api/dkod/v1;dkodv1
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: *options
