package web

import (
	"bufio"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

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

func TestTheExampleShopChargesTwiceOnlyWithoutProtection(t *testing.T) {
	t.Parallel()
	const outcomes, answeredBy = "#requests td:nth-child(4)", "#requests td:nth-child(2)"
	browser, url := startBrowser(t), startExample(t)

	for _, test := range []struct {
		name, second, verdict string
		protected             bool
	}{
		{name: "protection off", second: "Charged", verdict: "Charged 2 times: $84.00"},
		{name: "protection on", second: "Replayed", verdict: "Charged once: $42.00", protected: true},
	} {
		open := func(t *testing.T) tab {
			tb := openTab(t, browser, url)
			run(tb, chromedp.EmulateViewport(1100, 720, chromedp.EmulateScale(1.5)))
			tb.awaitText("Not charged")
			if !test.protected {
				tb.eval(`document.querySelector("#protection").click()`)
			}
			return tb
		}
		dropResponse := func(tb tab) {
			tb.eval(`document.querySelector("#drop").click()`)
			tb.payButton()()
			tb.awaitText("Response lost")
			tb.refresh()
			tb.awaitText("Charged once")
			tb.want(`document.querySelector("#drop").checked`, "false")
		}

		t.Run(test.name+"/double click", func(t *testing.T) {
			tb := open(t)
			click := tb.payButton()
			click()
			click()
			tb.awaitColumn(outcomes, "Charged,"+test.second)
			tb.awaitColumn(answeredBy, "Instance A,Instance B")
			tb.refresh()
			tb.awaitText(test.verdict)

			if *screenshot != "" && test.protected {
				dropResponse(tb)
				tb.payButton()()
				tb.awaitColumn(outcomes, "Charged,Replayed,Replayed,Response lost")
				run(tb, chromedp.MouseClickXY(1, 1))
				must.Do(os.WriteFile(*screenshot, run(tb, chromedp.CaptureScreenshot()), 0o600))
			}

			tb.eval(`document.querySelector("#new-order").click()`)
			tb.awaitText("Not charged")
			tb.payButton()()
			tb.awaitColumn(outcomes, "Charged")
		})

		t.Run(test.name+"/dropped response and refresh", func(t *testing.T) {
			tb := open(t)
			dropResponse(tb)
			tb.payButton()()
			tb.awaitColumn(outcomes, test.second+",Response lost")
			tb.refresh()
			tb.awaitText(test.verdict)
		})
	}
}
