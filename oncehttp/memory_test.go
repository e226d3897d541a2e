package oncehttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/oncetest"
)

func allocatedBy(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func guarded(t *testing.T) http.Handler {
	once := must.Get(oncehttp.Idempotency(oncetest.New(t).Client, oncehttp.Config{Unscoped: true}))
	handler := once(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }))
	post(handler, jsonType, strings.NewReader("{}"), 2) // the first call connects
	return handler
}

func post(handler http.Handler, kind string, body io.Reader, size int) int {
	r, w := httptest.NewRequest(http.MethodPost, "/", body), httptest.NewRecorder()
	r.ContentLength, r.Header = int64(size), http.Header{"Content-Type": {kind}, oncehttp.KeyHeader: {onceward.NewID()}}
	handler.ServeHTTP(w, r)
	return w.Code
}

// Even if none of it were collected, a request would take less than three times its body.
func TestALargeBodyIsNotCopiedAgainAndAgain(t *testing.T) {
	handler := guarded(t)
	objects := strings.Repeat(`{"b":0.1,"a":2},`, 400_000) + "0"
	for name, s := range map[string]sample{
		"an array":           {kind: jsonType, body: "[" + objects + "]"},
		"an array in a tree": {kind: jsonType, body: strings.Repeat(`{"z":1,"a":`, 900) + "[" + objects + "]" + strings.Repeat("}", 900)},
		"a form":             {kind: formType, body: "b=1&a=" + strings.Repeat("x+%2F~!", 1_000_000)},
	} {
		took := allocatedBy(func() {
			fixture.Equal(t, "the status", post(handler, s.kind, strings.NewReader(s.body), len(s.body)), 201)
		})
		if took > 3*len(s.body) {
			t.Errorf("%s of %d bytes took %d", name, len(s.body), took)
		}
	}
}

func TestMemoryFollowsTheBytesReceived(t *testing.T) {
	handler := guarded(t)
	took := allocatedBy(func() {
		for range 100 {
			fixture.Equal(t, "the status", post(handler, jsonType, io.MultiReader(strings.NewReader("["), iotest.ErrReader(io.ErrUnexpectedEOF)), 1<<20), 400)
		}
	})
	if took > 100*40<<10 {
		t.Errorf("each sender of one byte took %d", took/100)
	}
}
