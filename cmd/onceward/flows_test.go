package main

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
)

func TestFlowsAreListedShownAndAbandoned(t *testing.T) {
	onEachShape(t, func(o operator) {
		checkout := must.Get(flow.New(o.service, flow.Config{Name: "checkout"}, func(ctx context.Context, _ int) (int, error) {
			_, _ = flow.Step(ctx, "reserve", fixture.Return(1, nil))
			return flow.Step(ctx, "charge", fixture.Return(0, errors.New("timed \x1b[2Jout")))
		}))
		for _, id := range []string{"a", "b"} {
			_, _ = checkout.Run(o.Context(), onceward.Key{Scope: "ann", ID: id}, 1)
		}
		o.wantText(o.run("flows").stdout, "checkout --scope ann a", "checkout --scope ann b")
		o.wantText(o.run("flows", "--older-than", "1h").stderr, "0 unfinished")
		shown := o.run("flows", "show", "checkout", "--scope", "ann", "a").stdout
		o.wantText(shown, "unfinished", "reserve: done", "charge: unknown", `timed \x1b[2Jout`)

		_, resolve, _ := strings.Cut(shown, "onceward resolve")
		o.run(append([]string{"resolve", "--happened", "--result", "7"}, strings.Fields(resolve)...)...)
		fixture.Equal(o, "the answer", must.Get(checkout.Run(o.Context(), onceward.Key{Scope: "ann", ID: "a"}, 1)), 7)
		o.run("flows", "abandon", "checkout", "--scope", "ann", "b")
		o.wantText(o.run("flows", "show", "checkout", "--scope", "ann", "b").stdout, flow.CodeAbandoned)
		o.fails("no unfinished flow", "flows", "abandon", "checkout", "c")
	})
}

func TestManyRunsAreResolvedFromAFilteredList(t *testing.T) {
	o := operate(t, rig.Shared(t, rig.Single))
	o.leaveUnknown(onceward.Key{Scope: "a", ID: "1"}, onceward.Key{Scope: "a", ID: "\x00"}, onceward.Key{ID: "3"})
	o.wantText(o.run("unknown", "--scope", "").stderr, "1 unknown run")
	o.wantText(o.run("unknown", "--older-than", "1h").stderr, "0 unknown runs")
	listed := o.run("unknown", "--json", "--scope", "a", "--newer-than", "1h").stdout
	o.wantText(listed, `"cause":"EOF"`)

	o.stdin = listed + "order-7"
	o.fails("nothing was changed", "resolve", "--did-not-happen", "--stdin")
	o.stdin = `{"id":"absent"}` + listed
	p := o.try("resolve", "--did-not-happen", "--stdin")
	o.wantText(p.stderr, "1 of 3 keys failed")
	o.wantText(o.run("unknown").stderr, "1 unknown run")
}

func TestRequestIsResolvedWithARealResponse(t *testing.T) {
	o := operate(t, rig.Shared(t, rig.Single))
	handler := must.Get(oncehttp.Idempotency(o.service, oncehttp.Config{Unscoped: true}))(
		http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { oncehttp.MarkUnknown(r.Context()) }))
	post := func(key string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/orders", nil)
		r.Header.Set(oncehttp.KeyHeader, key)
		handler.ServeHTTP(w, r)
		return w
	}
	post("a")
	post("b")
	o.wantText(o.run("unknown").stdout, "POST /orders")
	o.run("resolve", "--happened", "--http-status", "201", "--header", "location: /orders/7", "--result", `{"id":7}`, "--scope", "http:", "a")
	o.run("resolve", "--failed", "declined", "--message", "no funds", "--scope", "http:", "b")
	if w := post("a"); w.Code != 201 || w.Header().Get("Location") != "/orders/7" || w.Body.String() != `{"id":7}` {
		t.Errorf("the retry got %+v", w)
	}
	if w := post("b"); w.Code != 422 || !strings.Contains(w.Body.String(), "declined: no funds") {
		t.Errorf("the retry of the refused request got %+v", w)
	}
}

func TestSealedRecordsAreReadAndErased(t *testing.T) {
	d, secret := rig.Shared(t, rig.Single), []byte("0123456789abcdef")
	o := operate(t, d)
	fixture.New(t, d, func(c *onceward.Config) { c.EncryptionKeys = [][]byte{secret} }).WantRun(onceward.Key{Scope: "ann", ID: "1"}, "private")
	status := []string{"status", "--show-result", "--scope", "ann", "1"}
	o.wantText(o.run(status...).stdout, "sealed")
	o.env["ONCEWARD_KEYS"] = base64.StdEncoding.EncodeToString(secret) + "\n"
	o.wantText(o.run(status...).stdout, "private")
	o.wantText(o.run("erase", "ann").stdout, "erased 1 record")
	o.wantText(o.run(status...).stdout, "erased")
}
