package sandbox

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
)

// get is the role of a build tool that fetches from the relay.
func get(path string) {
	response, err := http.Get(os.Getenv(RelayVariable) + path)
	if err == nil {
		defer response.Body.Close()
		_, err = io.Copy(os.Stdout, response.Body)
	}
	if err != nil {
		fmt.Println(err)
	}
}

func TestRelay(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "got", r.URL.Path) })
	for name, c := range map[string]struct{ bare, network bool }{"isolated": {}, "bare": {bare: true}, "with the network": {network: true}} {
		result := run(t, newSandbox(t, Config{Bare: c.bare}), Command{
			Args: []string{"sh", "-c", `"$0" /a/b.jar; "$0" /c; exit 7`, self(t)}, Env: []string{"ROLE=get"}, Relay: echo, Network: c.network,
		})
		if result != (Result{ExitCode: 7, Output: "got /a/b.jar\ngot /c\n"}) {
			t.Errorf("%s: %+v", name, result)
		}
	}
}

func TestRelayOpensNothingElse(t *testing.T) {
	host := httptest.NewServer(http.NotFoundHandler())
	defer host.Close()
	s := newSandbox(t, Config{})
	dial := Command{Args: []string{self(t), "tcp", host.Listener.Addr().String()}, Env: []string{"ROLE=dial"}, Relay: http.NotFoundHandler()}
	if result := run(t, s, dial); result.ExitCode != 1 || result.NodeFault {
		t.Errorf("the sandbox reached the host's listener: %+v", result)
	}
	const script = `echo $` + RelayVariable + `; for fd in 3 4 5; do test -e /proc/1/fd/$fd -o -e /proc/$$/fd/$fd && echo holds $fd; done`
	if result := run(t, s, Command{Args: shell(script), Relay: http.NotFoundHandler()}); result.Output != "http://"+relayAddress+"\n" {
		t.Errorf("%+v", result)
	}
}
