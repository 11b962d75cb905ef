package policy

// Template is a policy file that has the defaults, and shows every other key.
const Template = `# What agents may do in this codebase. Every node enforces it.
# Test it with: agentmesh policy check

# How often agents report: autonomous, guided or interactive. It grants nothing.
agent_mode: guided

# What must pass before a change lands: structural, standard or strict.
evidence_profile: standard

# Two edits to one symbol that fit together: tested (they merge if the tests then pass), conflict or merge.
same_symbol: tested

# What agents may push upstream by themselves: new_branches, or nothing (grant).
agent_push: new_branches

# Coding agents run commands from .mcp.json, .claude/ and the like: protected, or open to any agent's change.
agent_settings: protected

# Signing AGH peers whose directs become work items.
#work_from: ["tracker@0123456789abcdef0123456789abcdef"]

# Paths start at the root; "**/*.sql" matches at any depth.
# A change here needs an operator's grant. .agentmesh/** and .dkod/** always do.
#protected_paths: ["migrations/**"]

# A change here needs approval by a reviewer who is not its author.
#approval_paths: ["auth/**"]

# Files here may hold what looks like a private key or a token.
#credential_paths: ["certs/dev/**"]

# Takes the place of the detected install. It runs in the sandbox, with the network.
# Only an operator can change it, or grant an agent's script.
#setup: make deps

# Left out, the gates come from .dkod/pipeline.yaml, or from go.mod, package.json and the like.
#verify:
#  - name: tests
#    run: go test ./...
#    required: true
#    timeout: 5m
`
