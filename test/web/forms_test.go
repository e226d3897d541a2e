package web

import (
	"context"
	"testing"

	"github.com/chromedp/chromedp"
)

const receipt = "Receipt 1 by card" // "card" is the button's value

func withAndWithoutScript(t *testing.T, name string, test func(t *testing.T, s *shop, withScript bool)) {
	for variant, withScript := range map[string]bool{"with the script": true, "without": false} {
		t.Run(name+"/"+variant, func(t *testing.T) {
			s := openShop(t, withScript)
			test(t, s, withScript)
			s.wantCharges(1)
		})
	}
}

func TestAFormChargesOnce(t *testing.T) {
	browser := startBrowser(t)

	withAndWithoutScript(t, "double click", func(t *testing.T, s *shop, withScript bool) {
		tb := openTab(t, browser, s.url+"/form")
		click, release := tb.payButton(), s.holdAnswers()
		click()
		s.awaitRequests(1)
		click()
		if !withScript {
			s.awaitRequests(2)
		}
		release()
		tb.awaitText(receipt)
		if withScript {
			s.wantRequests(1)
			tb.want(`sessionStorage.getItem("disabled")`, "yes")
		}
	})

	withAndWithoutScript(t, "refresh", func(t *testing.T, s *shop, _ bool) {
		tb := openTab(t, browser, s.url+"/form")
		tb.payButton()()
		tb.awaitText(receipt)
		tb.refresh()
		tb.awaitText(receipt)
		s.wantRequests(2)
	})

	withAndWithoutScript(t, "lost response", func(t *testing.T, s *shop, _ bool) {
		tb := openTab(t, browser, s.url+"/form")
		mend := s.loseAnswers()
		tb.payButton()()
		tb.awaitText("ERR_EMPTY_RESPONSE")
		s.wantCharges(1)
		mend()
		tb.refresh()
		tb.awaitText(receipt)
	})

	withAndWithoutScript(t, "two tabs on one cart", func(t *testing.T, s *shop, _ bool) {
		tabs := []tab{openTab(t, browser, s.url+"/cart"), openTab(t, browser, s.url+"/cart")}
		release := s.holdAnswers()
		for _, tb := range tabs {
			tb.payButton()()
		}
		s.awaitRequests(2)
		release()
		for _, tb := range tabs {
			tb.awaitText(receipt)
		}
	})

	withAndWithoutScript(t, "failed validation", func(t *testing.T, s *shop, _ bool) {
		tb := openTab(t, browser, s.url+"/form")
		tb.eval(`email.value = "ann"`)
		tb.payButton()()
		tb.awaitText("That is no address")
		tb.back()
		tb.awaitText("Checkout")
		tb.eval(`email.value = "ann@example.com"`)
		tb.payButton()()
		tb.awaitText(receipt)
	})

	t.Run("a submit that the page cancels locks nothing", func(t *testing.T) {
		tb := openTab(t, browser, openShop(t, true).url+"/form")
		tb.eval(`addEventListener("submit", (event) => event.preventDefault(), {once: true})`)
		tb.payButton()()
		tb.want(`await new Promise((resolve) => setTimeout(() => resolve(document.querySelector("#pay").disabled), 20))`, "false")
		tb.payButton()()
		tb.awaitText(receipt)
	})

	testBackButton(t, browser, "true")
}

func TestAFormChargesOnceWhenBackLoadsThePageAnew(t *testing.T) {
	testBackButton(t, startBrowser(t, chromedp.Flag("disable-back-forward-cache", true)), "false")
}

func testBackButton(t *testing.T, browser context.Context, samePage string) {
	withAndWithoutScript(t, "back button", func(t *testing.T, s *shop, _ bool) {
		tb := openTab(t, browser, s.url+"/form")
		tb.eval(`window.visited = true`)
		for range 2 {
			tb.payButton()()
			tb.awaitText(receipt)
			tb.back()
			tb.awaitText("Checkout")
			tb.want(`"visited" in window`, samePage)
			tb.want(`[...document.querySelectorAll("button")].map((button) => button.disabled)`, "false,true")
		}
		s.wantRequests(2)
		tb.eval(`email.value = "bob@example.com"`)
		tb.payButton()()
		tb.awaitText("This form was already sent")
	})
}

func TestALockedFormKeepsTheKeyboardsFocus(t *testing.T) {
	s := openShop(t, true)
	tb := openTab(t, startBrowser(t), s.url+"/form")
	// The event alone, so that the page stays.
	tb.eval(`document.getElementById("pay").focus()`)
	tb.eval(`document.forms[0].dispatchEvent(new SubmitEvent("submit", {bubbles: true})) && await new Promise((done) => setTimeout(done))`)
	tb.want(`document.getElementById("pay").disabled + " " + document.activeElement.tagName`, "true FORM")
	tb.eval(`dispatchEvent(new Event("pagehide"))`)
	tb.want(`document.activeElement.id + " " + document.forms[0].hasAttribute("tabindex")`, "pay false")
}
