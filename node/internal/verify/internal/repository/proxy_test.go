package repository

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	jar      = "org/shop/cart/1.0/cart-1.0.jar"
	pom      = "org/shop/cart/1.0/cart-1.0.pom"
	snapshot = "org/shop/cart/2.0-SNAPSHOT/cart-2.0-SNAPSHOT.jar"
	metadata = "org/shop/cart/maven-metadata.xml"
)

type files map[string]string

func (f files) writeTo(t *testing.T, dir string) string {
	t.Helper()
	for name, text := range f {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

type upstream struct {
	*httptest.Server
	dir   string
	asked atomic.Int32
}

func newUpstream(t *testing.T, content files) *upstream {
	u := &upstream{dir: content.writeTo(t, t.TempDir())}
	u.Server = serve(t, func(w http.ResponseWriter, r *http.Request) {
		u.asked.Add(1)
		http.FileServer(http.Dir(u.dir)).ServeHTTP(w, r)
	})
	return u
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func call(p *Proxy, method, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, httptest.NewRequest(method, "/"+path, nil))
	return w
}

// want checks the start of "STATUS BODY", and returns all of it.
func want(t *testing.T, p *Proxy, path, answer string) string {
	t.Helper()
	w := call(p, http.MethodGet, path)
	got := fmt.Sprint(w.Code, " ", w.Body)
	if !strings.HasPrefix(got, answer) {
		t.Errorf("%s: got %.200q, want %.200q", path, got, answer)
	}
	return got
}

func TestTheFirstSourceThatHasAFileServesIt(t *testing.T) {
	p := &Proxy{
		Cache: t.TempDir(), Local: files{"g/a/1/local.jar": "local"}.writeTo(t, t.TempDir()),
		Upstreams: []string{
			newUpstream(t, files{"repo/g/a/1/local.jar": "web", "repo/g/a/1/local.jar.sha1": "of another build", "repo/g/a/1+x y/web.jar": "web"}).URL + "/repo/",
			"file://" + files{"g/a/1+x y/web.jar": "folder", "g/a/1/folder.jar": "folder"}.writeTo(t, t.TempDir()),
		},
	}
	want(t, p, "g/a/1/local.jar", "200 local")
	want(t, p, "g/a/1/local.jar.sha1", "200 939bb46a04c3640c8c427e92b1b557e882e2d2a0")
	want(t, p, "g/a/1+x%20y/web.jar", "200 web")
	want(t, p, "g/a/1/folder.jar", "200 folder")
	want(t, p, "g/a/1/nowhere.jar", "404")
	if w := call(p, http.MethodHead, "g/a/1/folder.jar"); w.Code != http.StatusOK || w.Header().Get("Content-Length") != "6" || w.Body.Len() > 0 {
		t.Errorf("HEAD: %+v", w)
	}
	if err := p.Unreachable(); err != nil {
		t.Error(err)
	}
}

func TestOnlyReleasesAreKeptForGood(t *testing.T) {
	u := newUpstream(t, files{jar: "old", snapshot: "old", metadata: "old"})
	p := &Proxy{Cache: t.TempDir(), Upstreams: []string{u.URL}}
	for _, path := range []string{jar, snapshot, metadata} {
		want(t, p, path, "200 old")
	}
	files{jar: "new", snapshot: "new", metadata: "new"}.writeTo(t, u.dir)
	for range 2 {
		p = &Proxy{Cache: p.Cache, Upstreams: p.Upstreams}
		want(t, p, jar, "200 old")
		want(t, p, snapshot, "200 new")
		want(t, p, metadata, "200 new")
		u.Close()
	}
	if err := p.Unreachable(); err != nil {
		t.Errorf("the cache had everything, but: %v", err)
	}
}

func TestAMissIsRememberedBriefly(t *testing.T) {
	u, now := newUpstream(t, nil), time.Now()
	p := &Proxy{Cache: t.TempDir(), Upstreams: []string{u.URL}, now: func() time.Time { return now }}
	want(t, p, jar, "404")
	files{jar: "published"}.writeTo(t, u.dir)
	want(t, p, jar, "404")
	now = now.Add(memory)
	want(t, p, jar, "200 published")
}

func TestAFailedUpstreamIsNotAMiss(t *testing.T) {
	gone := newUpstream(t, nil)
	gone.Close()
	for cause, address := range map[string]string{
		"connection refused": gone.URL,
		"401 Unauthorized": serve(t, func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.Header.Get("Authorization"), http.StatusUnauthorized)
		}).URL,
		"web page": serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!DOCTYPE html>\nWelcome, someone") }).URL,
		"unexpected EOF": serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9000")
			fmt.Fprint(w, strings.Repeat("x", 8000))
		}).URL,
		"not an http":  "http://127.0.0.1:port",
		"no such file": "file://" + filepath.Join(t.TempDir(), "unmounted"),
	} {
		address = strings.Replace(address, "http://", "http://someone:hunter2@", 1)
		p := &Proxy{Cache: t.TempDir(), Upstreams: []string{address, newUpstream(t, files{pom: "pom"}).URL}}
		if want(t, p, pom, "200 pom"); p.Unreachable() != nil {
			t.Errorf("%s: the other upstream had the file, but: %v", cause, p.Unreachable())
		}
		for _, said := range []string{want(t, p, jar, "502"), fmt.Sprint(p.Unreachable())} {
			if !strings.Contains(said, cause) || strings.Contains(said, "someone") || strings.Contains(said, "hunter2") || strings.Contains(said, "Basic") {
				t.Errorf("want %q and no login in %q", cause, said)
			}
		}
		if kept, _ := fs.Glob(os.DirFS(p.Cache), "*/*"); len(kept) != 1 {
			t.Errorf("%s: the cache should hold the pom alone: %v", cause, kept)
		}
	}
}

func TestUpstreamGetsItsLoginAndNothingOfTheCallers(t *testing.T) {
	echo := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		fmt.Fprintf(w, "%s %s %s [%s]", r.RequestURI, user, password, r.Header.Get("Cookie"))
	})
	p := &Proxy{Cache: t.TempDir(), Upstreams: []string{strings.Replace(echo.URL, "://", "://me:p%40ss@", 1)}}
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/"+jar+"?say=hello", nil)
	r.Header.Set("Cookie", "hello")
	if p.ServeHTTP(w, r); w.Body.String() != "/"+jar+" me p@ss []" {
		t.Errorf("got %q", w.Body)
	}
}

func TestNothingButArtifactsIsServed(t *testing.T) {
	private := []string{
		"org/shop/cart/maven-metadata-local.xml", "org/shop/cart/maven-metadata-central.xml.sha1", "org/shop/cart/resolver-status.properties",
		"org/shop/cart/1.0/_remote.repositories", jar + ".lastUpdated", ".locks/a/b/c.x", "settings.xml",
	}
	content := files{"settings.xml": "secret", "repository/" + jar: "jar"}
	for _, path := range private {
		content["repository/"+path] = "secret"
	}
	u := newUpstream(t, files{jar: "jar"})
	p := &Proxy{Cache: t.TempDir(), Local: filepath.Join(content.writeTo(t, t.TempDir()), "repository"), Upstreams: []string{u.URL}}
	for _, path := range append(private, "", "org/shop/cart/1.0/", "org/shop/../../../settings.xml", "org/shop/%2e%2e/%2e%2e/%2e%2e/settings.xml",
		"org/shop/%252e%252e/a.xml", "org/shop/..;/a.xml", "org/shop/a%5c../a.xml", "/org/shop/cart/a.xml", jar+"%3Fq=1.x", jar+"%00.x") {
		want(t, p, path, "404")
	}
	for _, method := range []string{http.MethodPut, http.MethodPost, http.MethodDelete} {
		if w := call(p, method, jar); w.Code != http.StatusMethodNotAllowed {
			t.Errorf("%s: %d", method, w.Code)
		}
	}
	if n := u.asked.Load(); n > 0 {
		t.Errorf("the upstream was asked %d times", n)
	}
	want(t, p, "org/shop/cart/1.0", "404")
}

func TestConcurrentCallersGetWholeFiles(t *testing.T) {
	content := strings.Repeat("x", 1<<20) + "end"
	u, cache := newUpstream(t, files{jar: content, snapshot: content}), t.TempDir()
	proxies := []*Proxy{{Cache: cache, Upstreams: []string{u.URL}}, {Cache: cache, Upstreams: []string{u.URL}}}
	var callers sync.WaitGroup
	for i := range 16 {
		callers.Go(func() {
			want(t, proxies[i%2], jar, "200 "+content)
			want(t, proxies[i%2], snapshot, "200 "+content)
		})
	}
	callers.Wait()
}

func TestACallerThatLeavesIsNoFaultOfTheUpstream(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	slow := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		leave()
		<-r.Context().Done()
	})
	p := &Proxy{Cache: t.TempDir(), Upstreams: []string{slow.URL}}
	p.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/"+jar, nil))
	if err := p.Unreachable(); err != nil {
		t.Error(err)
	}
}
