package repository

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
)

// patience is how long an upstream may send nothing.
const patience = time.Minute

var errSilent = errors.New("it does not answer")

// download names an upstream by its host alone, since a path may hold a token too.
func download(ctx context.Context, upstream string, f file, target string) error {
	base, err := url.Parse(upstream)
	if err != nil || base.Scheme != "file" && base.Scheme != "http" && base.Scheme != "https" {
		return errors.New("a repository's address is not an http, https or file URL")
	}
	if base.Scheme == "file" {
		err = copyFrom(base.Path, f, target)
	} else {
		err = get(ctx, base, f, target)
	}
	if err != nil {
		return fmt.Errorf("from %s: %w", cmp.Or(base.Host, base.Path), err)
	}
	return nil
}

func copyFrom(dir string, f file, target string) error {
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	content, err := openRegular(filepath.Join(dir, string(f)))
	if err != nil {
		return err
	}
	defer content.Close()
	return save(target, content)
}

var webPage = regexp.MustCompile(`(?i)^\s*<(!doctype html|html)[\s>]`)

func get(ctx context.Context, base *url.URL, f file, target string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer silence.Stop()

	response, err := ask(ctx, base, f)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusNotFound || status == http.StatusGone:
		_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection can be used again
		return errMissing
	case status != http.StatusOK:
		return fmt.Errorf("it answered %d %s", status, http.StatusText(status))
	case strings.HasSuffix(response.Request.URL.Path, f.name()+"/"):
		return errMissing // a folder's listing
	}
	body := bufio.NewReader(progress{response.Body, silence})
	start, err := body.Peek(256)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if webPage.Match(start) && path.Ext(f.name()) != ".html" {
		return errors.New("it answered with a web page, such as a form to log in")
	}
	return save(target, body)
}

func ask(ctx context.Context, base *url.URL, f file) (*http.Response, error) {
	address := base.JoinPath(string(f))
	address.User = nil
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, errors.New("its address is not valid")
	}
	if base.User != nil {
		password, _ := base.User.Password()
		request.SetBasicAuth(base.User.Username(), password)
	}
	request.Header.Set("Accept-Encoding", "identity") // or a .tar.gz may arrive unpacked
	request.Header.Set("User-Agent", "agentmesh")
	response, err := http.DefaultClient.Do(request)
	var withURL *url.Error
	if errors.As(err, &withURL) {
		err = withURL.Err // after a redirect the URL may be a signed one
	}
	var network net.Error
	if errors.As(err, &network) && network.Timeout() {
		err = fmt.Errorf("%w: %w", errSilent, err)
	}
	return response, err
}

// progress puts off a timer for as long as bytes arrive.
type progress struct {
	io.Reader
	silence *time.Timer
}

func (p progress) Read(b []byte) (int, error) {
	p.silence.Reset(patience)
	return p.Reader.Read(b)
}

// save makes target appear whole or not at all.
func save(target string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	return atomicfile.Fill(target, func(file *os.File) error {
		_, err := io.Copy(file, content)
		return err
	})
}
