package oncehttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
)

func TestTheTransportGetsALostResponseWithoutASecondRun(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		var requests atomic.Int64
		s := t.serve(setup{outer: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) <= 2 {
					next.ServeHTTP(httptest.NewRecorder(), r)
					panic(http.ErrAbortHandler)
				}
				next.ServeHTTP(w, r)
			})
		}})
		s.Client().Transport = &oncehttp.Transport{Base: s.Client().Transport}
		if got := s.send(request{body: pay.body}); got.body != "run 1: "+pay.body || !got.replayed() {
			t.Errorf("got %q, replayed %v", got.body, got.replayed())
		}
		s.send(request{body: pay.body}).wantFresh(201)
		s.wantRuns(2)
	})
}

// A scripted server gives its answers in turn, then the last for ever. Status 0 is a network error.
type scripted struct {
	answers      []answer
	keys, bodies []string
	times        []time.Time
}

type answer struct {
	status int
	header http.Header
}

func (s *scripted) RoundTrip(r *http.Request) (*http.Response, error) {
	next := s.answers[min(len(s.keys), len(s.answers)-1)]
	s.keys, s.times = append(s.keys, r.Header.Get(oncehttp.KeyHeader)), append(s.times, time.Now())
	if r.Body != nil {
		s.bodies = append(s.bodies, string(must.Get(io.ReadAll(r.Body))))
	}
	if next.status == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{StatusCode: next.status, Header: next.header, Body: http.NoBody}, nil
}

func (s *scripted) post(ctx context.Context, body io.Reader, header http.Header) (int, error) {
	r := must.Get(http.NewRequestWithContext(ctx, http.MethodPost, "http://example.com", body))
	r.Header = header
	resp, err := (&oncehttp.Transport{Base: s}).RoundTrip(r)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func after(value string) http.Header { return http.Header{"Retry-After": {value}} }

func TestTheTransportRetriesOnlyWhatMayChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for attempts, answers := range map[int][]answer{
			6: {{0, nil}, {408, nil}, {425, nil}, {429, nil}, {502, nil}, {503, after("soon")}, {504, nil}, {409, after("1")}, {500, after("1")}},
			1: {
				{200, nil}, {400, nil}, {409, nil}, {410, nil}, {422, after("1")}, {500, nil},
				{503, http.Header{oncehttp.ReplayedHeader: {"true"}}}, {429, after("31")}, {429, after("99999999999999999999")},
			},
		} {
			for _, a := range answers {
				s, header := &scripted{answers: []answer{a}}, http.Header{}
				status, err := s.post(t.Context(), strings.NewReader("body"), header)
				if status != a.status || (err != nil) != (status == 0) || len(header) > 0 {
					t.Errorf("%v: got %d, %v, and the caller's headers became %v", a, status, err, header)
				}
				if s.keys[0] == "" || !slices.Equal(s.keys, slices.Repeat(s.keys[:1], attempts)) ||
					!slices.Equal(s.bodies, slices.Repeat([]string{"body"}, attempts)) {
					t.Errorf("%v: sent %q with %q, want %d times the same", a, s.keys, s.bodies, attempts)
				}
			}
		}
	})
}

func TestTheTransportHonoursRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		date := start.Add(20 * time.Second).UTC().Format(http.TimeFormat)
		s := &scripted{answers: []answer{{409, after("7")}, {503, after(date)}, {201, nil}}}
		if status, err := s.post(t.Context(), nil, nil); status != 201 || s.times[1].Sub(start) != 7*time.Second || s.times[2].Sub(start) != 20*time.Second {
			t.Errorf("got %d, %v at %v", status, err, s.times)
		}
	})
}

func TestTheTransportStopsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &scripted{answers: []answer{{429, after("20")}}}
		short, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		if status, err := s.post(short, nil, nil); status != 429 {
			t.Errorf("with too little time left: %d, %v", status, err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := s.post(ctx, nil, nil); !errors.Is(err, context.Canceled) || len(s.keys) != 2 {
			t.Errorf("cancelled in a pause: %v after %d requests", err, len(s.keys))
		}
	})
}

func TestTheTransportKeepsTheCallersKeyAndLeavesReadsAlone(t *testing.T) {
	s := &scripted{answers: []answer{{200, nil}}}
	for _, name := range []string{oncehttp.KeyHeader, "idempotency-key", oncehttp.TokenHeader} {
		must.Get(s.post(t.Context(), nil, http.Header{name: {"mine"}}))
	}
	must.Get((&http.Client{Transport: &oncehttp.Transport{Base: s}}).Get("http://example.com")).Body.Close()
	if !slices.Equal(s.keys, []string{"mine", "", "", ""}) {
		t.Errorf("sent %q", s.keys)
	}
}

func TestTheTransportNeverSendsPartOfABody(t *testing.T) {
	s := &scripted{answers: []answer{{503, nil}}}
	broken := io.MultiReader(strings.NewReader("cents=5"), iotest.ErrReader(io.ErrClosedPipe))
	if _, err := s.post(t.Context(), broken, nil); !errors.Is(err, io.ErrClosedPipe) || len(s.keys) > 0 {
		t.Errorf("a body that breaks off: %v after %d requests", err, len(s.keys))
	}
	huge := strings.Repeat("x", 32<<20) + "the end"
	if status, err := s.post(t.Context(), io.MultiReader(strings.NewReader(huge)), nil); status != 503 || !slices.Equal(s.bodies, []string{huge}) {
		t.Errorf("a body too large to keep: %d, %v after %d requests", status, err, len(s.keys))
	}
}
