package web_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/roomcast/roomcast/internal/testkit"
)

// hasMouse gives pages the styles of a desktop, which a machine without a screen would not get.
const hasMouse = "primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4"

var keyCodes = map[string]int64{"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowUp": 38}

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

// startChromium starts the one browser that all tests share.
func startChromium(t *testing.T) {
	t.Helper()
	path := findChromium()
	if path == "" {
		testkit.Unavailable(t, "there is no chromium on PATH")
	}
	chromium.once.Do(func() {
		// The sandbox needs rights that containers lack, and the pages are our own.
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox,
			chromedp.DisableGPU, chromedp.Flag("no-proxy-server", true), chromedp.Flag("lang", "en-US"), chromedp.Flag("blink-settings", hasMouse))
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

type chromiumWindow struct {
	ctx        context.Context
	cancel     context.CancelFunc
	listening  sync.WaitGroup
	complaints []string
}

func openInChromium(t *testing.T) *chromiumWindow {
	t.Helper()
	w := &chromiumWindow{}
	w.ctx, w.cancel = chromedp.NewContext(chromium.ctx, chromedp.WithNewWindow(true))
	testkit.Check(t, chromedp.Do(w.ctx))
	console := chromedp.Console(w.ctx)
	w.listening.Go(func() {
		for m, err := range console {
			if err == nil && (m.IsException() || m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleWarning) {
				w.complaints = append(w.complaints, fmt.Sprintf("%s (%s:%d)", m, m.URL, m.Line+1))
			}
		}
	})
	_, err := chromedp.Call(w.ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	testkit.Check(t, err)
	return w
}

func (w *chromiumWindow) close() ([]string, error) {
	w.cancel()
	w.listening.Wait()
	return w.complaints, nil
}

func (w *chromiumWindow) do(steps ...chromedp.Action[chromedp.Void]) error {
	ctx, cancel := context.WithTimeout(w.ctx, testkit.Patience)
	defer cancel()
	return chromedp.Do(ctx, steps...)
}

func (w *chromiumWindow) navigate(url string) error { return w.do(chromedp.Navigate(url)) }

func (w *chromiumWindow) reload() error { return w.do(chromedp.Reload()) }

func (w *chromiumWindow) resize(width, height int64) error {
	return w.do(chromedp.EmulateViewport(width, height))
}

func (w *chromiumWindow) evaluate(expression string, result any) error {
	ctx, cancel := context.WithTimeout(w.ctx, testkit.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[json.RawMessage](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		return err
	}
	return json.Unmarshal(value, result)
}

func (w *chromiumWindow) click(x, y float64) error { return w.do(chromedp.MouseClickXY(x, y)) }

func (w *chromiumWindow) insert(text string) error {
	_, err := chromedp.Call(w.ctx, input.InsertText, input.InsertTextParams{Text: text})
	return err
}

func (w *chromiumWindow) press(key string, shift bool) error {
	for _, event := range []input.DispatchKeyEventParams{{Type: "keyDown"}, {Type: "keyUp"}} {
		event.Key, event.Code, event.WindowsVirtualKeyCode = key, key, keyCodes[key]
		if key == "Enter" && event.Type == "keyDown" {
			event.Text = "\r"
		}
		if shift {
			event.Modifiers = int64(kb.ModifierShift)
		}
		if _, err := chromedp.Call(w.ctx, input.DispatchKeyEvent, event); err != nil {
			return err
		}
	}
	return nil
}

// do runs steps that only Chromium has.
func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	w, ok := p.window.(*chromiumWindow)
	if !ok {
		p.t.Fatal("a test that also runs in Firefox cannot use chromedp")
	}
	testkit.Check(p.t, w.do(steps...))
}

// beforeEachLoad runs a script ahead of the page's own, from the next load on.
func (p *tab) beforeEachLoad(source string) {
	p.t.Helper()
	p.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		if _, err := chromedp.Call(ctx, page.Enable, page.EnableParams{}); err != nil {
			return err
		}
		_, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: source})
		return err
	}))
}
