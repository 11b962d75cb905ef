// Gooverlay is a GOCACHEPROG. It shows the go command the build caches that its arguments name,
// and writes what is new to GOCACHE alone. So a gate starts with a warm cache that it cannot change,
// at a cost that does not grow with that cache.
//
// The node compiles it with the Go that runs the gates, so it uses only what Go 1.21 has.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// request and response are defined by `go doc cmd/go/internal/cacheprog`.
type request struct {
	ID                 int64
	Command            string
	ActionID, OutputID []byte
	BodySize           int64
}

type response struct {
	ID            int64
	KnownCommands []string   `json:",omitempty"`
	Err           string     `json:",omitempty"`
	Miss          bool       `json:",omitempty"`
	OutputID      []byte     `json:",omitempty"`
	Size          int64      `json:",omitempty"`
	Time          *time.Time `json:",omitempty"`
	DiskPath      string     `json:",omitempty"`
}

func main() {
	if err := serve(os.Stdin, os.Stdout, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "gooverlay:", err)
		os.Exit(1)
	}
}

func serve(in io.Reader, out io.Writer, readOnly []string) error {
	own := os.Getenv("GOCACHE")
	if own == "" {
		dir, err := os.UserCacheDir()
		if err != nil {
			return err
		}
		own = filepath.Join(dir, "go-build")
	}
	caches := append([]string{own}, readOnly...)
	requests, responses := json.NewDecoder(bufio.NewReader(in)), json.NewEncoder(out)
	answer := response{KnownCommands: []string{"get", "put"}}
	for {
		if err := responses.Encode(answer); err != nil {
			return err
		}
		var req request
		var body []byte
		err := requests.Decode(&req)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && req.BodySize > 0 {
			err = requests.Decode(&body)
		}
		if err != nil {
			return err
		}
		if req.Command == "get" {
			answer = get(caches, req.ActionID)
		} else {
			answer = put(own, req, body)
		}
		answer.ID = req.ID
	}
}

// fileOf names an action's entry ("a") or an output ("d"), as Go's own cache does.
func fileOf(cache string, id []byte, kind string) string {
	return filepath.Join(cache, fmt.Sprintf("%.1x", id), fmt.Sprintf("%x-%s", id, kind))
}

func get(caches []string, action []byte) response {
	for _, cache := range caches {
		entry, err := os.ReadFile(fileOf(cache, action, "a"))
		if err != nil {
			continue
		}
		var found response
		var nanoseconds int64
		if _, err := fmt.Sscanf(string(entry), "v1 %x %x %d %d", new([]byte), &found.OutputID, &found.Size, &nanoseconds); err != nil {
			continue
		}
		found.DiskPath = fileOf(cache, found.OutputID, "d")
		if info, err := os.Stat(found.DiskPath); err == nil && info.Mode().IsRegular() && info.Size() == found.Size {
			written := time.Unix(0, nanoseconds)
			found.Time = &written
			return found
		}
	}
	return response{Miss: true}
}

func put(cache string, req request, body []byte) response {
	output := fileOf(cache, req.OutputID, "d")
	err := write(output, body)
	if err == nil {
		entry := fmt.Sprintf("v1 %x %x %20d %20d\n", req.ActionID, req.OutputID, len(body), time.Now().UnixNano())
		err = write(fileOf(cache, req.ActionID, "a"), []byte(entry))
	}
	if err != nil {
		return response{Err: err.Error()}
	}
	return response{DiskPath: output}
}

// write lets no other go command see a file that is half written.
func write(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(name), "new-")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), name)
}
