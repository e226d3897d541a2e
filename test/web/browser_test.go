package web

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/onceward/onceward/internal/testkit/rig"
)

// startBrowser starts Chromium, which can reach nothing but the loopback address, until the test ends.
func startBrowser(t *testing.T, more ...chromedp.ExecAllocatorOption) context.Context {
	path, err := exec.LookPath("chromium")
	if err != nil {
		rig.Missing(t, "chromium")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path),
		chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(rig.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // root cannot use the sandbox
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	t.Cleanup(stop)
	browser, quit := chromedp.NewContext(allocator)
	t.Cleanup(quit)
	if err := chromedp.Do(browser); err != nil {
		t.Fatal(err)
	}
	return browser
}

type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, browser context.Context, url string) tab {
	ctx, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	tb := tab{t, ctx}
	run(tb, chromedp.Navigate(url))
	return tb
}

func run[T any](tb tab, action chromedp.Action[T]) T {
	tb.t.Helper()
	ctx, cancel := context.WithTimeout(tb.ctx, rig.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		tb.t.Fatal(err)
	}
	return value
}

// eval returns what a JavaScript expression comes to, as text, once any promise is kept.
func (tb tab) eval(expression string) string {
	tb.t.Helper()
	return run(tb, chromedp.Evaluate[string]("(async () => String("+expression+"))()", chromedp.EvalAwaitPromise))
}

func (tb tab) want(expression, want string) {
	tb.t.Helper()
	if got := tb.eval(expression); got != want {
		tb.t.Fatalf("%s is %q, want %q", expression, got, want)
	}
}

// awaitText waits, across navigations, until the page has loaded and shows text.
func (tb tab) awaitText(text string) {
	tb.t.Helper()
	rig.Eventually(tb.t, "the page to show "+text, func() bool {
		ctx, cancel := context.WithTimeout(tb.ctx, 5*time.Second)
		defer cancel()
		shown, _ := chromedp.Run(ctx, chromedp.Evaluate[string](`document.readyState === "complete" ? document.body.innerText : ""`))
		return strings.Contains(shown, text)
	})
}

// payButton returns a function that clicks where the button is now. While a form is being sent, the mouse is all
// that works: Chromium answers no question about the page.
func (tb tab) payButton() (click func()) {
	run(tb, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, page.BringToFront, struct{}{})
		return err
	}))
	at := run(tb, chromedp.Evaluate[struct{ X, Y float64 }](`document.querySelector("#pay").getBoundingClientRect().toJSON()`))
	return func() { run(tb, chromedp.MouseClickXY(at.X+5, at.Y+5)) }
}

// refresh is the browser's button, with "send the form again?" answered yes.
func (tb tab) refresh() { run(tb, chromedp.Reload()) }

func (tb tab) back() { tb.eval("setTimeout(() => history.back())") }
