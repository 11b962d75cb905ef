package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

// browser is a tab of headless Chromium that can reach only 127.0.0.1.
type browser struct {
	t   *testing.T
	ctx context.Context
	*browserLog
}

type browserLog struct {
	mu sync.Mutex
	// requests are addresses. complaints are exceptions, and what the content policy blocked.
	requests, complaints []string
}

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	missing(t, "chromium")
	return ""
}

// missing skips a test, but fails it under .ci/test, which must provide every tool.
func missing(t *testing.T, tool string) {
	t.Helper()
	if os.Getenv("AGENTMESH_TEST_TOOLS") != "" {
		t.Fatalf("there is no %s on the PATH", tool)
	}
	t.Skipf("skipped: there is no %s on the PATH", tool)
}

func openBrowser(t *testing.T, chromium string) browser {
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	// The browser lives as long as the context of its first action.
	check(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))
	b := browser{t, ctx, &browserLog{}}
	check(t, chromedp.Listen(ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			b.note(&b.requests, sent.Request.URL)
		}
	}))
	console := chromedp.Console(ctx)
	go func() {
		for message, err := range console {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleException || message.Source == "security" {
				b.note(&b.complaints, fmt.Sprintf("%s:%d: %s", message.URL, message.Line+1, message.Text))
			}
		}
	}()
	return b
}

func (l *browserLog) note(list *[]string, entry string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*list = append(*list, entry)
}

func (l *browserLog) seen() (requests, complaints []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.requests), slices.Clone(l.complaints)
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	check(b.t, chromedp.Do(ctx, steps...))
}

// evaluate runs a script in the page. Each %s is an argument, as JSON.
func evaluate[T any](b browser, script string, args ...any) T {
	b.t.Helper()
	for i, arg := range args {
		encoded, err := json.Marshal(arg)
		check(b.t, err)
		args[i] = encoded
	}
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(script, args...), chromedp.EvalAwaitPromise))
	check(b.t, err)
	return result
}

func (b browser) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, `document.querySelectorAll(%s).length`, selector)
}

func (b browser) wantCount(selector string, want int) {
	b.t.Helper()
	if got := b.count(selector); got != want {
		b.t.Errorf("the page has %d of %s, want %d", got, selector, want)
	}
}

// text is that of all the elements that match, with single spaces between words.
func (b browser) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(evaluate[string](b, `[...document.querySelectorAll(%s)].map((e) => e.innerText).join(' ')`, selector)), " ")
}

func (b browser) await(what string, holds func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(40 * time.Millisecond) {
		if _, complaints := b.seen(); len(complaints) > 0 || time.Now().After(deadline) {
			b.t.Fatalf("waiting until %s, the browser said %q and showed: %.4000s", what, complaints, b.text("body"))
		}
	}
}

// sees waits until the elements that match have each of the phrases.
func (b browser) sees(selector string, phrases ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%s has %q", selector, phrases), func() bool {
		text := b.text(selector)
		return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) })
	})
}

// press uses the keyboard on the first link or button in scope that has the text.
func (b browser) press(scope, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%q in %s takes the focus", text, scope), func() bool {
		return evaluate[bool](b, `{
			const found = [...document.querySelectorAll(%s + ' :is(a, button)')].find((e) => e.innerText.includes(%s));
			found?.focus();
			document.activeElement === found;
		}`, scope, text)
	})
	b.do(chromedp.KeyEvent("\r"))
}

// tabTo presses Tab until a link or button that starts with the text shows the focus, and then Enter.
func (b browser) tabTo(text string) {
	b.t.Helper()
	const isIt = `((e) => e.matches('a, button') && e.innerText.startsWith(%s))`
	b.await(text+" is there", func() bool {
		return evaluate[bool](b, `[...document.querySelectorAll('a, button')].some(`+isIt+`)`, text)
	})
	for range 80 {
		b.do(chromedp.KeyEvent("\t"))
		if evaluate[bool](b, isIt+`(document.activeElement) && getComputedStyle(document.activeElement).outlineStyle !== 'none'`, text) {
			b.do(chromedp.KeyEvent("\r"))
			return
		}
	}
	b.t.Fatalf("Tab does not reach %q", text)
}

// box is where an element is in the window.
type box struct{ Left, Top, Right, Bottom, Width, Height float64 }

func (b browser) box(selector string) box {
	b.t.Helper()
	return evaluate[box](b, `document.querySelector(%s).getBoundingClientRect().toJSON()`, selector)
}

func (b browser) address() string { return evaluate[string](b, "location.href") }

// enter types into a field, in place of what it holds.
func (b browser) enter(selector, keys string) {
	b.t.Helper()
	b.await(selector+" is there", func() bool { return b.count(selector) == 1 })
	evaluate[bool](b, `{ const field = document.querySelector(%s); field.focus(); field.select(); true }`, selector)
	b.do(chromedp.KeyEvent(keys))
}

// visit goes to an address in the page itself, as by the address bar.
func (b browser) visit(address string) {
	b.t.Helper()
	evaluate[string](b, `location.href = %s`, address)
}

// panel is the selector of the part of the page that has this accessible name.
func panel(name string) string { return fmt.Sprintf("[aria-label=%q]", name) }
