package web

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

const fetched = "Receipt 1 by fetch"

// afterTheDoubleClick moves the page's clock past the moment in which a repeat counts as the same click.
const afterTheDoubleClick = `(Date.now = ((now) => () => now() + 1001)(Date.now))`

func TestFetchChargesOnce(t *testing.T) {
	browser := startBrowser(t)
	for variant, call := range map[string]string{
		"key":   `pay("/api/pay", {%s}, %q)`,
		"token": `pay("/pay", {tokenURL: "/token", %s}, %q)`,
	} {
		pay := func(options string) string { return "await " + fmt.Sprintf(call, options, "ann@example.com") }
		test := func(name string, test func(s *shop, tb tab)) {
			t.Run(name+"/"+variant, func(t *testing.T) {
				s := openShop(t, true)
				test(s, openTab(t, browser, s.url+"/form"))
			})
		}

		test("double click", func(s *shop, tb tab) {
			click := fmt.Sprintf(call, "", "ann@example.com")
			tb.eval(`(Date.now = ((now) => () => now)(Date.now()))`) // however slow the machine, these are one moment
			tb.want("[await Promise.all(["+click+","+click+"]), await "+click+"]", fetched+","+fetched+","+fetched)
			s.wantCharges(1)
			s.want("tokens", &s.tokens, map[string]int64{"token": 1}[variant])
		})

		test("a later click, or other content, is a new action", func(_ *shop, tb tab) {
			tb.want(pay(""), fetched)
			tb.want("await "+fmt.Sprintf(call, "", "bob@example.com"), "Receipt 2 by fetch")
			tb.eval(afterTheDoubleClick)
			tb.want(pay(""), "Receipt 3 by fetch")
			tb.want(`JSON.stringify(sessionStorage).includes("example")`, "false")
		})

		test("a named action lasts until it is forgotten", func(_ *shop, tb tab) {
			const named = `action: "pay cart 7"`
			tb.want("await "+fmt.Sprintf(call, named, "no address"), "422")
			tb.want(pay(named), fetched)
			tb.refresh()
			tb.eval(afterTheDoubleClick)
			tb.want(pay(named), fetched)
			tb.eval(`onceward.forget("pay cart 7")`)
			tb.want(pay(named), "Receipt 2 by fetch")
		})

		test("lost response and a reload", func(s *shop, tb tab) {
			mend := s.loseAnswers()
			tb.want(pay("attempts: 2"), "TypeError")
			mend()
			tb.refresh()
			tb.eval(afterTheDoubleClick)
			tb.want(pay(""), fetched)
			s.wantCharges(1)
		})

		test("a response that breaks off is retried", func(s *shop, tb tab) {
			s.spoilNextAnswer(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, "Rec")
				w.(http.Flusher).Flush()
				panic(http.ErrAbortHandler)
			})
			tb.want(pay(""), fetched)
			s.wantRequests(2)
		})

		test("Retry-After is honoured", func(s *shop, tb tab) {
			s.spoilNextAnswer(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", "1")
				w.WriteHeader(http.StatusConflict)
			})
			start := time.Now()
			if tb.want(pay(""), fetched); time.Since(start) < time.Second {
				s.t.Errorf("retried within %v", time.Since(start))
			}
		})

		test("an answer that settles nothing keeps the key", func(s *shop, tb tab) {
			for _, status := range []int{http.StatusUnauthorized, http.StatusInternalServerError, http.StatusTooManyRequests} {
				s.spoilNextAnswer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
				tb.want(pay("attempts: 1"), fmt.Sprint(status))
				tb.eval(afterTheDoubleClick)
			}
			tb.want(pay(""), fetched)
		})

		test("storage is forbidden", func(s *shop, tb tab) {
			tb.eval(`Object.defineProperty(window, "sessionStorage", {get() { throw new Error("forbidden") }})`)
			mend := s.loseAnswers()
			tb.want(pay("attempts: 1"), "TypeError")
			mend()
			tb.want(pay(""), fetched)
		})
	}

	t.Run("an expired token is dropped", func(t *testing.T) {
		tb := openTab(t, browser, openShop(t, true).url+"/form")
		tb.eval(`sessionStorage.setItem("onceward:action pay", JSON.stringify({key: "A".repeat(26)}))`)
		const call = `await pay("/pay", {tokenURL: "/token", action: "pay"})`
		tb.want(call, "403")
		tb.want(call, fetched)
	})

	t.Run("an abort ends the retries", func(t *testing.T) {
		s := openShop(t, true)
		s.loseAnswers()
		const call = `onceward.fetch("/api/pay", {method: "POST", signal: AbortSignal.timeout(300)}, {attempts: 1000})`
		openTab(t, browser, s.url+"/form").want("await "+call+".catch((error) => error.name)", "TimeoutError")
	})
}
