package web_test

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
)

// markup would run a script if a page took it for HTML.
const markup = `<img src=x onerror=console.error(1)>`

// needBrowser lets the test run beside others, in the browser that they share.
func needBrowser(t *testing.T) {
	t.Helper()
	t.Parallel()
	if !inFirefox(t) {
		startChromium(t)
	}
}

// window is what the tests need of a browser.
type window interface {
	navigate(url string) error
	reload() error
	resize(width, height int64) error
	// evaluate awaits an expression, and decodes its value as JSON.
	evaluate(expression string, result any) error
	click(x, y float64) error
	insert(text string) error
	press(key string, shift bool) error
	// close returns the errors and warnings in the console.
	close() (complaints []string, err error)
}

// tab is a page in a window of its own. Its test fails if its console shows an error or a warning.
type tab struct {
	t      *testing.T
	window window
	// ctx is for calls of chromedp. A tab in Firefox has none.
	ctx context.Context
	// expected matches what the browser itself logs about a failure that the test causes.
	expected *regexp.Regexp
}

func openTab(t *testing.T, url string) *tab {
	t.Helper()
	p := &tab{t: t}
	if inFirefox(t) {
		p.window = openInFirefox(t)
	} else {
		w := openInChromium(t)
		p.window, p.ctx = w, w.ctx
	}
	t.Cleanup(func() {
		complaints, err := p.window.close()
		testkit.Check(t, err)
		for _, complaint := range complaints {
			if p.expected == nil || !p.expected.MatchString(complaint) {
				t.Errorf("in the console of %s: %s", url, complaint)
			}
		}
	})
	testkit.Check(t, p.window.resize(1200, 760))
	testkit.Check(t, p.window.navigate(url))
	return p
}

func (p *tab) expectInConsole(pattern string) { p.expected = regexp.MustCompile(pattern) }

// reload first waits for what the page is still sending, or the browser would ask whether to leave.
func (p *tab) reload() {
	p.t.Helper()
	p.await(`dispatchEvent(new Event("beforeunload", { cancelable: true }))`)
	testkit.Check(p.t, p.window.reload())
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
	var result T
	testkit.Check(p.t, p.window.evaluate(script(format, slices.Clone(args)...), &result))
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

// click uses the mouse, once the element is enabled and nothing covers it. The page may move
// between aiming and clicking. Such a click is kept from what it hits instead, and made again.
func (p *tab) click(selector string) {
	p.t.Helper()
	p.until(selector+" to be clicked", func() bool {
		at := eval[[]float64](p, `(() => {
			const selector = %s, target = document.querySelector(selector);
			if (!target || target.disabled) return [];
			target.scrollIntoView({ block: "nearest" });
			const box = target.getBoundingClientRect(), at = [box.x + box.width / 2, box.y + box.height / 2];
			if (!target.contains(document.elementFromPoint(...at))) return [];
			window.missedClick?.abort();
			window.missedClick = new AbortController();
			addEventListener("click", (event) => {
				if (document.querySelector(selector)?.contains(event.target)) return delete window.missedClick;
				event.preventDefault();
				event.stopImmediatePropagation();
			}, { capture: true, once: true, signal: missedClick.signal });
			return at;
		})()`, selector)
		if len(at) == 0 {
			return false
		}
		testkit.Check(p.t, p.window.click(at[0], at[1]))
		missed := false
		_ = p.window.evaluate(`"missedClick" in window`, &missed) // fails if the click has left the page
		return !missed
	})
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
	testkit.Check(p.t, p.window.insert(text))
}

// press takes the name of a key, such as "Home" or "Shift+Tab".
func (p *tab) press(name string) {
	p.t.Helper()
	testkit.Check(p.t, p.window.press(strings.CutPrefix(name, "Shift+")))
}

func (p *tab) pressEnter() {
	p.t.Helper()
	p.press("Enter")
}

func (p *tab) submit(selector, text string) {
	p.t.Helper()
	p.write(selector, text)
	p.pressEnter()
}

func (p *tab) usePhone() {
	p.t.Helper()
	testkit.Check(p.t, p.window.resize(360, 700))
}

// fitsWidth checks that nothing makes the page scroll sideways.
func (p *tab) fitsWidth() {
	p.t.Helper()
	p.await(`document.documentElement.scrollWidth <= innerWidth`)
}
