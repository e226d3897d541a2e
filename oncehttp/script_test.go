package oncehttp_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward/oncehttp"
)

// What the script does is tested in a browser, in the e2e module.
func TestTheScriptIsServedAndRevalidated(t *testing.T) {
	r, w := httptest.NewRequest(http.MethodGet, "/onceward.js", nil), httptest.NewRecorder()
	oncehttp.Script().ServeHTTP(w, r)
	reply{w.Result(), t, ""}.wantFresh(200).wantHeader("Content-Type", "text/javascript; charset=utf-8")
	for _, name := range []string{
		oncehttp.KeyHeader, oncehttp.TokenHeader, oncehttp.TokenField, oncehttp.ReplayedHeader,
		string(oncehttp.ProblemTokenInvalid), string(oncehttp.ProblemInProgress),
	} {
		if !strings.Contains(w.Body.String(), `"`+name+`"`) {
			t.Errorf("the script does not know %s", name)
		}
	}

	r.Header.Set("If-None-Match", w.Header().Get("ETag"))
	w = httptest.NewRecorder()
	oncehttp.Script().ServeHTTP(w, r)
	reply{w.Result(), t, ""}.wantFresh(304)
}
