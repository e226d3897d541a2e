package oncetest

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
)

const duplicates = 32

// ActsOnce calls send from 32 goroutines at once and, when all have returned,
// once more, as a late retry. It fails the test unless effects, which counts what
// has been done, has then risen by exactly one.
//
// Passing is evidence, not proof: a race can go unseen.
func ActsOnce(t TB, send func(), effects func() int) {
	t.Helper()
	before := effects()
	start := make(chan struct{})
	var wg sync.WaitGroup
	for range duplicates {
		wg.Go(func() {
			<-start
			send()
		})
	}
	close(start)
	wg.Wait()
	together := effects() - before
	send()

	if total := effects() - before; total != 1 || together != 1 {
		t.Errorf("oncetest: %d duplicates at once had %d effects, and a late retry had %d; want 1 and 0",
			duplicates, together, total-together)
	}
}

// HandlerActsOnce is [ActsOnce] for copies of one HTTP request. It returns the
// responses in the order in which they ended, so the late retry's is last.
func HandlerActsOnce(t TB, handler http.Handler, request *http.Request, effects func() int) []*httptest.ResponseRecorder {
	t.Helper()
	var body []byte
	if request.Body != nil {
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			t.Fatalf("oncetest: reading the request's body: %v", err)
		}
	}

	var mu sync.Mutex
	var responses []*httptest.ResponseRecorder
	ActsOnce(t, func() {
		duplicate, response := request.Clone(request.Context()), httptest.NewRecorder()
		duplicate.Body = io.NopCloser(bytes.NewReader(body))
		handler.ServeHTTP(response, duplicate)
		mu.Lock()
		defer mu.Unlock()
		responses = append(responses, response)
	}, effects)
	return responses
}
