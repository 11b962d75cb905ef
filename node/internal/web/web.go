// Package web is a node's HTTP side: liveness, readiness and git.
package web

import (
	"context"
	"fmt"
	"net/http"
	"strings"
)

// Config holds the parts that the handlers call.
type Config struct {
	Git *Git
	// Stages are what must hold, in order, for the node to be ready.
	Stages []Stage
}

// Stage is one condition of readiness.
type Stage struct {
	Name string
	// Check says why it does not hold. Anyone may read that, so it names no code.
	Check func(context.Context) error
}

// New returns the routes. The caller may add its own.
func New(cfg Config) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeText(w, http.StatusOK, "ok\n") })
	mux.HandleFunc("GET /readyz", cfg.readiness)
	mux.Handle("/git/", cfg.Git)
	return mux
}

func (cfg Config) readiness(w http.ResponseWriter, r *http.Request) {
	var report strings.Builder
	status := http.StatusOK
	for _, stage := range cfg.Stages {
		verdict := "ok"
		if err := stage.Check(r.Context()); err != nil {
			status, verdict = http.StatusServiceUnavailable, err.Error()
		}
		fmt.Fprintf(&report, "%s: %s\n", stage.Name, verdict)
	}
	writeText(w, status, report.String())
}

func writeText(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	fmt.Fprint(w, text)
}
