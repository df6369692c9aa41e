package web_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/roomcast/roomcast/internal/testkit"
)

// markup would run a script if a page took it for HTML.
const markup = `<img src=x onerror=console.error(1)>`

var chromium struct {
	once sync.Once
	ctx  context.Context
	err  error
	stop func()
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

// needBrowser starts the one browser that all tests share, and lets the test run beside others.
func needBrowser(t *testing.T) {
	t.Helper()
	path := findChromium()
	if path == "" {
		testkit.Unavailable(t, "there is no chromium on PATH")
	}
	t.Parallel()
	chromium.once.Do(func() {
		// The sandbox needs rights that containers lack, and the pages are our own.
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox,
			chromedp.DisableGPU, chromedp.Flag("no-proxy-server", true), chromedp.Flag("lang", "en-US"))
		allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
		ctx, cancel := chromedp.NewContext(allocator)
		chromium.ctx, chromium.err = ctx, chromedp.Do(ctx)
		chromium.stop = func() {
			_ = chromedp.Cancel(ctx)
			cancel()
			release()
		}
	})
	testkit.Check(t, chromium.err)
}

func findChromium() string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// tab is a page in a window of its own. Its test fails if its console shows an error or a warning.
type tab struct {
	t   *testing.T
	ctx context.Context
	// expected matches what the browser itself logs about a failure that the test causes.
	expected *regexp.Regexp
}

func openTab(t *testing.T, url string) *tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(chromium.ctx, chromedp.WithNewWindow(true))
	p := &tab{t: t, ctx: ctx}
	testkit.Check(t, chromedp.Do(ctx))
	var complaints []string
	var listening sync.WaitGroup
	console := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range console {
			if err == nil && (m.IsException() || m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleWarning) {
				complaints = append(complaints, fmt.Sprintf("%s (%s:%d)", m, m.URL, m.Line+1))
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		listening.Wait()
		for _, complaint := range complaints {
			if p.expected == nil || !p.expected.MatchString(complaint) {
				t.Errorf("in the console of %s: %s", url, complaint)
			}
		}
	})
	p.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
		return err
	}), chromedp.EmulateViewport(1200, 760), chromedp.Navigate(url))
	return p
}

func (p *tab) expectInConsole(pattern string) { p.expected = regexp.MustCompile(pattern) }

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, testkit.Patience)
	defer cancel()
	testkit.Check(p.t, chromedp.Do(ctx, steps...))
}

// script puts its arguments into JavaScript as JSON, one for each %s.
func script(format string, args ...any) string {
	for i, arg := range args {
		text, _ := json.Marshal(arg)
		args[i] = text
	}
	return fmt.Sprintf(format, args...)
}

func eval[T any](p *tab, format string, args ...any) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, testkit.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](script(format, slices.Clone(args)...), chromedp.EvalAwaitPromise))
	testkit.Check(p.t, err)
	return result
}

func (p *tab) run(format string, args ...any) {
	p.t.Helper()
	eval[bool](p, "(async () => {"+format+"; return true })()", args...)
}

// until is testkit.Eventually that shows the page when it gives up.
func (p *tab) until(what string, done func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(testkit.Patience); !done(); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting for %s; the page says:\n%.3000s", what, eval[string](p, "document.body.innerText"))
		}
	}
}

// await waits until an expression is truthy.
func (p *tab) await(format string, args ...any) {
	p.t.Helper()
	p.until(script(format, slices.Clone(args)...), func() bool { return eval[bool](p, "Boolean("+format+")", args...) })
}

// texts returns those of the visible elements that match.
func (p *tab) texts(selector string) []string {
	p.t.Helper()
	return eval[[]string](p, `[...document.querySelectorAll(%s)].filter(e => e.checkVisibility()).map(e => e.textContent.trim())`, selector)
}

// shows waits until the visible elements that match have exactly these texts.
func (p *tab) shows(selector string, want ...string) {
	p.t.Helper()
	p.until(fmt.Sprintf("%s to be %q", selector, want), func() bool { return slices.Equal(p.texts(selector), want) })
}

// mentions waits until a visible element that matches has some text in it.
func (p *tab) mentions(selector, part string) {
	p.t.Helper()
	p.until(fmt.Sprintf("%s to mention %q", selector, part), func() bool {
		return slices.ContainsFunc(p.texts(selector), func(text string) bool { return strings.Contains(text, part) })
	})
}

// click uses the mouse, once the element is enabled and nothing covers it.
func (p *tab) click(selector string) {
	p.t.Helper()
	var at []float64
	p.until(selector+" to be clickable", func() bool {
		at = eval[[]float64](p, `(() => {
			const target = document.querySelector(%s);
			if (!target || target.disabled) return [];
			target.scrollIntoView({ block: "nearest" });
			const box = target.getBoundingClientRect(), at = [box.x + box.width / 2, box.y + box.height / 2];
			return target.contains(document.elementFromPoint(...at)) ? at : [];
		})()`, selector)
		return len(at) > 0
	})
	p.do(chromedp.MouseClickXY(at[0], at[1]))
}

// write replaces what is in a field.
func (p *tab) write(selector, text string) {
	p.t.Helper()
	p.await(`document.querySelector(%s)?.checkVisibility()`, selector)
	p.run(`const field = document.querySelector(%s); field.focus(); field.select()`, selector)
	p.insert(text)
}

// insert types into whatever has the focus.
func (p *tab) insert(text string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text})
	testkit.Check(p.t, err)
}

func (p *tab) pressEnter(modifiers ...chromedp.Modifier) {
	p.t.Helper()
	for _, event := range []input.DispatchKeyEventParams{{Type: "keyDown", Text: "\r"}, {Type: "keyUp"}} {
		event.Key, event.Code, event.WindowsVirtualKeyCode = "Enter", "Enter", 13
		for _, modifier := range modifiers {
			event.Modifiers |= int64(modifier)
		}
		_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, event)
		testkit.Check(p.t, err)
	}
}

func (p *tab) submit(selector, text string) {
	p.t.Helper()
	p.write(selector, text)
	p.pressEnter()
}

func (p *tab) usePhone() {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(360, 700))
}

// fitsWidth checks that nothing makes the page scroll sideways.
func (p *tab) fitsWidth() {
	p.t.Helper()
	p.await(`document.documentElement.scrollWidth <= innerWidth`)
}
