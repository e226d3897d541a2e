package oncehttp_test

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
)

func TestAReplayHasTheHandlersHeadersButNoCookie(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{handler: func(w http.ResponseWriter, _ *http.Request) {
			http.SetCookie(w, &http.Cookie{Name: "session", Value: "secret"})
			h := w.Header()
			h["set-cookie"] = []string{"lower=secret"}
			h.Set("Location", "/orders/7")
			h["Link"] = []string{"</a>", "</b>"}
			h["Content-Type"] = nil
			h.Set("Connection", "X-Hop")
			h.Set("X-Hop", "1")
			h.Set("Proxy-Authenticate", "Basic")
			w.WriteHeader(http.StatusCreated)
			h.Set("X-Too-Late", "1")
			fmt.Fprint(w, "<html>")
		}})
		first := s.send(pay).wantFresh(201).wantHeader("Set-Cookie", "session=secret; lower=secret").wantHeader("X-Too-Late", "")
		replay := s.send(pay).wantReplayOf(first).wantHeader("Location", "/orders/7").wantHeader("Link", "</a>; </b>")
		for _, name := range []string{"Set-Cookie", "Content-Type", "Connection", "X-Hop", "Proxy-Authenticate", "X-Too-Late"} {
			replay.wantHeader(name, "")
		}
	})
}

func TestAReplayHasTheRetrysOuterHeaders(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		var requests atomic.Int64
		s := t.serve(setup{
			outer: before(func(w http.ResponseWriter, _ *http.Request) {
				n := fmt.Sprint(requests.Add(1))
				for _, name := range []string{"Request-Id", "Server-Timing", "Cache-Control", "X-Frame-Options", "Only-" + n} {
					w.Header().Set(name, n)
				}
			}),
			handler: func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Add("Server-Timing", "db")
				w.Header().Set("Cache-Control", "private")
				w.Header().Del("X-Frame-Options")
				fmt.Fprint(w, w.Header().Get("Request-Id"))
			},
		})
		for _, n := range []string{"1", "2"} {
			got := s.send(pay).wantHeader("Request-Id", n).wantHeader("Server-Timing", n+"; db").
				wantHeader("Cache-Control", "private").wantHeader("X-Frame-Options", "")
			if got.body != "1" || (got.Header.Get("Only-1") != "") != (n == "1") {
				t.Errorf("request %s got %q, %v", n, got.body, got.Header)
			}
		}
	})
}

// gzipWriter sets its header as the response goes by, as most compression middleware does.
type gzipWriter struct {
	http.ResponseWriter
	body *gzip.Writer
}

func (w gzipWriter) WriteHeader(status int) {
	if w.Header().Get("Content-Encoding") != "" {
		panic("the response would be compressed twice")
	}
	w.Header().Set("Content-Encoding", "gzip")
	w.ResponseWriter.WriteHeader(status)
}

func (w gzipWriter) Write(p []byte) (int, error) { return w.body.Write(p) }

func compress(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept-Encoding") == "gzip" {
			zipped := gzipWriter{w, gzip.NewWriter(w)}
			defer zipped.body.Close()
			w = zipped
		}
		next.ServeHTTP(w, r)
	})
}

func TestAReplayDecodesToTheSameBodyWhereverCompressionSits(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		for _, with := range []setup{{inner: compress}, {outer: compress}} {
			s := t.serve(with)
			for _, accepted := range []string{"gzip", "gzip", "identity", "br, GZIP; q=0"} {
				got := s.send(request{key: "k", body: "{}", header: http.Header{"Accept-Encoding": {accepted}}})
				if accepted == "gzip" {
					got.wantHeader("Content-Encoding", "gzip")
					got.body = string(must.Get(io.ReadAll(must.Get(gzip.NewReader(strings.NewReader(got.body))))))
				} else {
					got.wantHeader("Content-Encoding", "")
				}
				if got.body != "run 1: {}" {
					t.Errorf("accepting %s: %q", accepted, got.body)
				}
			}
		}
	})
}

func TestAStreamReachesTheFirstCallerAsItIsWrittenAndIsReplayedWhole(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		gate := t.gate()
		s := t.serve(setup{handler: func(w http.ResponseWriter, _ *http.Request) {
			control := http.NewResponseController(w)
			deadline := time.Now().Add(rig.Patience)
			w.Header().Set("Trailer", "checksum")
			fmt.Fprintln(w, "one")
			if err := errors.Join(control.SetWriteDeadline(deadline), control.EnableFullDuplex(), control.Flush()); err != nil {
				t.Error(err)
			}
			gate.pass()
			fmt.Fprintln(w, "two")
			w.Header().Set("Checksum", "abc")
			w.Header().Set(http.TrailerPrefix+"Rows", "2")
		}})
		req := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/pay", nil))
		req.Header.Set(oncehttp.KeyHeader, "k")
		resp := must.Get(s.Client().Do(req))
		defer resp.Body.Close()
		stream := bufio.NewReader(resp.Body)
		body := must.Get(stream.ReadString('\n'))
		close(gate.opened)
		first := reply{resp, t.T, body + string(must.Get(io.ReadAll(stream)))}
		for _, got := range []reply{first, s.send(request{key: "k"}).wantReplayOf(first)} {
			if got.body != "one\ntwo\n" || got.Trailer.Get("Checksum") != "abc" || got.Trailer.Get("Rows") != "2" {
				t.Errorf("got %q with trailers %v", got.body, got.Trailer)
			}
		}
	})
}

func TestAResponseOverTheLimitIsSentWholeAndNeverRunsAgain(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		for _, c := range []struct {
			limit, size int
			kept        bool
		}{{10, 10, true}, {10, 11, false}, {0, 4<<20 - 100, true}, {0, 4 << 20, false}, {0, 5 << 20, false}} {
			body := strings.Repeat("0123456789", c.size/10+1)[:c.size]
			s := t.serve(setup{
				kind:   rig.Single,
				config: oncehttp.Config{MaxResponseBytes: c.limit},
				handler: func(w http.ResponseWriter, _ *http.Request) {
					fmt.Fprint(w, body[:c.size/2])
					fmt.Fprint(w, body[c.size/2:])
				},
			})
			first := s.send(pay).wantFresh(200)
			if first.body != body {
				t.Errorf("the first caller got %d of %d bytes", len(first.body), c.size)
			}
			if c.kept {
				s.send(pay).wantReplayOf(first)
			} else {
				s.send(pay).wantProblem(410, oncehttp.ProblemResponseLost, "could not be kept")
			}
			s.wantRuns(1)
		}
	})
}

func TestAHijackedConnectionNeverRunsAgain(t *testing.T) {
	s := lab{t, 1}.serve(setup{handler: func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 202 Accepted\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
	}})
	s.send(pay).wantFresh(202)
	s.send(pay).wantProblem(410, oncehttp.ProblemResponseLost, "")
	s.wantRuns(1)
}

func TestEarlyHintsAreSentAndAreNotTheStatus(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "</app.css>")
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusCreated)
		}})
		var hint string
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
			hint = h.Get("Link")
			return nil
		}})
		first := must.Get(s.try(ctx, pay)).wantFresh(201)
		if hint != "</app.css>" {
			t.Errorf("the hint was %q", hint)
		}
		s.send(pay).wantReplayOf(first).wantHeader("Link", "</app.css>")
	})
}

func TestAHandlerThatWritesNothingIsReplayedAs200(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{handler: func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Order", "7") }})
		first := s.send(pay).wantFresh(200).wantHeader("Order", "7")
		s.send(pay).wantReplayOf(first).wantHeader("Order", "7")
	})
}
