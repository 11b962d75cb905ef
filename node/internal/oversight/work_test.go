package oversight

import (
	"errors"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/policy"
)

// The overseer has no log, so a work item that got past the check would panic.
func TestATokenAmongAWorkItemsTargetsIsNotReplicated(t *testing.T) {
	token := "amt_" + strings.Repeat("A", 26)
	for _, spec := range []WorkSpec{{Title: "Tidy", Paths: []string{token}}, {Title: "Tidy", Symbols: []string{token}}} {
		_, err := Overseer{}.CreateWork(t.Context(), "shop", Actor{}, spec)
		if stopped, ok := errors.AsType[*Stopped](err); !ok || stopped.Stops[0].Code != policy.CredentialFound {
			t.Errorf("%+v: %v", spec, err)
		}
	}
}
