package web

import (
	"bufio"
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

var screenshot = flag.String("screenshot", "", "save a picture of the example shop to this `file`, such as ../../docs/shop.png")

// startExample runs examples/shop as a user would, and returns the address that it prints.
func startExample(t *testing.T) (url string) {
	program := filepath.Join(t.TempDir(), "shop")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", program, "./examples/shop").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cmd := exec.CommandContext(t.Context(), program)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "REDIS_URL="), t.Output()
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, rig.Patience
	lines := bufio.NewScanner(must.Get(cmd.StdoutPipe()))
	must.Do(cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); !cmd.ProcessState.Success() {
			t.Errorf("after Ctrl-C the shop ended with %v", cmd.ProcessState)
		}
	})

	for url == "" && lines.Scan() {
		url = regexp.MustCompile(`http://\S+`).FindString(lines.Text())
	}
	if url == "" {
		t.Fatal("the shop did not open")
	}
	return url
}

// awaitColumn waits until a column of one of the page's tables holds these texts, in any order.
func (tb tab) awaitColumn(cells, sorted string) {
	tb.t.Helper()
	rig.Eventually(tb.t, cells+" to show "+sorted, func() bool {
		return tb.eval(`[...document.querySelectorAll("`+cells+`")].map((cell) => cell.textContent).sort()`) == sorted
	})
}

func (tb tab) click(id string) { tb.eval(`document.getElementById("` + id + `").click()`) }

func send[P any](tb tab, call func(context.Context) (P, error)) {
	run(tb, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := call(ctx)
		return err
	}))
}

func TestTheExampleShop(t *testing.T) {
	t.Parallel()
	const outcomes, answeredBy, charged, replayed = "#requests td:nth-child(4)", "#requests td:nth-child(2)", "Charged once: $42.00", "Replayed: nothing was charged again"
	browser, url := startBrowser(t), startExample(t)
	open := func(t *testing.T) tab {
		tb := openTab(t, browser, url)
		run(tb, chromedp.EmulateViewport(1100, 900))
		tb.awaitText("Not charged")
		return tb
	}

	for _, test := range []struct{ name, second, verdict string }{{"off", "Charged", "Charged 2 times: $84.00"}, {"on", replayed, charged}} {
		t.Run("protection "+test.name, func(t *testing.T) {
			tb := open(t)
			if test.name == "off" {
				tb.click("protection")
			}
			click := tb.payButton()
			click()
			click()
			tb.awaitColumn(outcomes, "Charged,"+test.second)
			tb.awaitColumn(answeredBy, "Instance A,Instance B")
			tb.awaitText(test.verdict)

			earlier := tb.eval(`document.querySelector("#order").textContent`)
			tb.click("new-order")
			tb.click("drop")
			tb.click("pay")
			tb.awaitText("Response lost")
			tb.refresh()
			tb.awaitText(charged)
			tb.click("pay")
			tb.awaitColumn(outcomes, test.second+",Response lost")
			tb.awaitText(test.verdict)
			tb.awaitText(earlier) // in the ledger
		})
	}

	t.Run("second tab", func(t *testing.T) {
		first := open(t)
		second := openTab(t, browser, first.eval("location.href"))
		first.click("drop")
		second.click("pay")
		second.awaitColumn(outcomes, "Charged")
		first.click("drop")
		first.click("pay")
		first.awaitColumn(outcomes, replayed)
		second.awaitText(charged)
	})

	t.Run("reload while paying, and a new order offline", func(t *testing.T) {
		tb := open(t)
		tb.click("pay")
		tb.awaitText("Reserved the kettle")
		tb.refresh()
		tb.awaitText(charged)
		tb.eval(`window.fetch = () => Promise.reject(new TypeError("offline"))`)
		tb.click("new-order")
		tb.want(`document.querySelector("#verdict").textContent.includes("once")`, "false")
	})

	t.Run("narrow, in forced colours, with storage blocked", func(t *testing.T) {
		tb := open(t)
		run(tb, chromedp.EmulateViewport(320, 568))
		send(tb, func(ctx context.Context) (struct{}, error) {
			return chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "forced-colors", Value: "active"}}})
		})
		tb.want(`getComputedStyle(document.querySelector("#kill")).appearance`, "auto")
		tb.eval(`Object.defineProperty(window, "sessionStorage", { get() { throw new Error("blocked") } }) && ""`)
		tb.click("pay")
		tb.click("pay")
		tb.awaitColumn(outcomes, "Charged,"+replayed)
		tb.want(`document.querySelector("#latest").getBoundingClientRect().top < innerHeight`, "true")
		tb.want(`[...document.querySelectorAll("td")].filter((cell) => cell.getBoundingClientRect().right > 320).map((cell) => cell.textContent)`, "")
	})

	t.Run("killed instance", func(t *testing.T) {
		tb := open(t)
		tb.click("kill")
		tb.click("pay")
		tb.awaitText("The instance died")
		tb.awaitText("Found the charge at the bank")
		tb.awaitText("Sent the e-mail")
		tb.want(`((rows) => rows[0].cells[1].textContent !== rows[5].cells[1].textContent)(document.querySelector("#steps").rows)`, "true")
		tb.click("pay")
		tb.awaitText(replayed)
		tb.awaitText(charged)
		if *screenshot != "" {
			must.Do(os.WriteFile(*screenshot, run(tb, chromedp.CaptureScreenshot()), 0o600))
		}
	})
}
