package oncehttp_test

import (
	"compress/gzip"
	"compress/zlib"
	"encoding/hex"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

func TestMarksAndPartsMayOutliveTheirRequest(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		var stragglers sync.WaitGroup
		defer stragglers.Wait()
		part := t.otherGuard()(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { oncehttp.MarkDone(r.Context()) }))
		s := t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Receipt", "7")
			sub := httptest.NewRequestWithContext(r.Context(), http.MethodPost, "/part", nil)
			writer := sharedHeaders{httptest.NewRecorder(), w.Header()}
			stragglers.Go(func() { part.ServeHTTP(writer, sub) })
			w.WriteHeader(http.StatusCreated)
		}})
		first := s.send(pay).wantFresh(201)
		s.send(pay).wantReplayOf(first)
	})
}

type sharedHeaders struct {
	http.ResponseWriter
	header http.Header
}

func (w sharedHeaders) Header() http.Header { return w.header }

func TestA408OfTimeoutMiddlewareKeepsTheKey(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{handler: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestTimeout) }})
		first := s.send(pay).wantFresh(408)
		s.send(pay).wantReplayOf(first)
	})
}

func TestARedirectIsFollowedUnderTheSameKey(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
			switch next := map[string]string{"/orders": "orders/?b=2&a=1", "/orders/": "/v2/orders"}[r.URL.Path]; {
			case next != "":
				w.Header().Set("Location", next)
				w.WriteHeader(http.StatusTemporaryRedirect)
			case string(must.Get(io.ReadAll(r.Body))) == "0":
				w.WriteHeader(http.StatusBadRequest)
			default:
				w.WriteHeader(http.StatusCreated)
			}
		}})
		send := func(target, body string) reply { return s.send(request{key: "k", target: target, body: body}) }
		first := send("/orders", "0").wantFresh(307)
		send("/refunds", "0").wantProblem(422, oncehttp.ProblemKeyReused, "")
		second := send("/orders/?a=1&b=2", "0").wantFresh(307)
		send("/v2/orders", "0").wantFresh(400)

		corrected := func() reply {
			send("/orders", "5").wantReplayOf(first)
			send("/orders/?a=1&b=2", "5").wantReplayOf(second)
			return send("/v2/orders", "5")
		}
		created := corrected().wantFresh(201)
		corrected().wantReplayOf(created)
		send("/v2/orders", "6").wantProblem(422, oncehttp.ProblemKeyReused, "")
		s.wantRuns(4)
	})
}

func TestAFormFollowsARedirectWithItsToken(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		var tokens *oncehttp.Tokens
		mux := http.NewServeMux()
		mux.HandleFunc("POST /pay/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })
		var store *token.Store
		s := t.serve(setup{handler: mux.ServeHTTP, protect: func(c *onceward.Client, config oncehttp.Config) middleware {
			store = must.Get(token.New(c, token.Config{}))
			tokens = must.Get(oncehttp.NewTokens(store, "", config))
			return tokens.Protect
		}})
		r := form(must.Get(store.Issue(t.Context(), token.Owner{Subject: "ann"})), "ann@example.com")
		r.target = "/pay"
		r.target = s.send(r).wantFresh(307).Header.Get("Location")
		first := s.send(r).wantFresh(201)
		s.send(r).wantReplayOf(first)
	})
}

func packed(coding string, level int, text string) request {
	var body strings.Builder
	var w io.WriteCloser = must.Get(gzip.NewWriterLevel(&body, level))
	if coding == "deflate" {
		w = must.Get(zlib.NewWriterLevel(&body, level))
	}
	must.Get(io.WriteString(w, text))
	must.Do(w.Close())
	return request{key: "k", body: body.String(), header: http.Header{"Content-Encoding": {coding}}}
}

func TestABodyIsTheSameHoweverItIsPacked(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{config: oncehttp.Config{MaxRequestBytes: 1000}})
		first := s.send(packed("gzip", 0, `{"a":1,"b":2}`)).wantFresh(201)
		for _, retry := range []request{
			packed("gzip", 9, `{"a":1,"b":2}`), packed("X-GZIP", 1, "\ufeff"+`{"b":2, "a":1}`), packed("deflate", 9, `{"a":1,"b":2}`),
			{key: "k", body: `{"a":1,"b":2}`}, {key: "k", body: "\ufeff" + `{"b":2,"a":1}`},
		} {
			s.send(retry).wantReplayOf(first)
		}
		trailing := packed("gzip", 0, `{"a":1,"b":2}`)
		trailing.body += "more"
		for _, other := range []request{packed("gzip", 0, `{"a":1,"b":3}`), trailing} {
			s.send(other).wantProblem(422, oncehttp.ProblemKeyReused, "")
		}
		s.send(packed("gzip", 9, strings.Repeat(" ", 1001))).wantProblem(413, oncehttp.ProblemBodyTooLarge, "1000")
	})
}

// The samples are requests whose fingerprints have changed, each with the one that format 1 stored.
func TestFingerprintsOfFormat1StillReplay(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		for line := range strings.Lines(string(must.Get(os.ReadFile("testdata/v1/fingerprints.txt")))) {
			fields := strings.Fields(line)
			stored, r := must.Get(hex.DecodeString(fields[0])), request{key: "k", body: string(must.Get(hex.DecodeString(fields[1])))}
			if len(fields) > 2 {
				r.header = http.Header{"Content-Encoding": fields[2:]}
			}
			var s *site
			inner := onceward.Key{ID: "a record that the handler keeps itself"}
			s = t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
				answer, err := onceward.Do(r.Context(), s.client, inner, fixture.Never[string](t), onceward.WithInput(oncehttp.FingerprintFrom(r.Context())))
				fmt.Fprint(w, answer, err)
			}})
			must.Get(onceward.Do(t.Context(), s.client, inner, fixture.Return("stored", nil), onceward.WithInput(stored)))
			fixture.Equal(t.T, "the handler's own record", s.send(r).body, "stored<nil>")

			r.key = "stored"
			must.Get(onceward.Do(t.Context(), s.client, oncehttp.KeyFor("ann", r.key), fixture.Return([]byte("\x01\xc9\x01\x00\x00\x00paid"), nil),
				onceward.WithInput(stored), onceward.WithCodec(rawBytes{})))
			fixture.Equal(t.T, "the replay", s.send(r).body, "paid")
		}
	})
}

type rawBytes struct{}

func (rawBytes) Marshal(data []byte) ([]byte, error)   { return data, nil }
func (rawBytes) Unmarshal(data []byte) ([]byte, error) { return data, nil }

func TestParametersOfAKeyAndTheQueryMethodAreUnderstood(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{config: oncehttp.Config{Required: true}})
		first := s.send(request{key: "k"}).wantFresh(201)
		for _, key := range []string{`"k";a="x,y"`, `"k";a="\",";b=1, "k"`} {
			s.send(request{key: key}).wantReplayOf(first)
		}
		s.send(request{key: `"k";a="x", "other"`}).wantProblem(400, oncehttp.ProblemKeyInvalid, "two")
		s.send(request{method: "QUERY"}).wantFresh(201)
	})
}

func TestAReplayIsInACodingThatTheRetryAcceptsAndItsHeadersAreTrue(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{handler: func(w http.ResponseWriter, r *http.Request) {
			coding, _, _ := strings.Cut(r.Header.Get("Accept-Encoding"), ",")
			w.Header().Set("Content-Encoding", coding)
			w.Header().Set("ETag", `"packed"`)
			w.Header().Set("Content-Digest", "sha-256=:packed:")
			fmt.Fprint(w, map[string]string{"br": "\x0b\x03\x80receipt\x03", "gzip": packed("gzip", 9, "receipt").body}[coding])
		}})
		accepting := func(codings string) request {
			return request{key: "k", header: http.Header{"Accept-Encoding": {codings}}}
		}
		first := s.send(accepting("br, gzip")).wantHeader("Content-Encoding", "gzip")
		s.send(accepting("*")).wantReplayOf(first).wantHeader("ETag", `"packed"`)
		plain := s.send(accepting("identity")).wantHeader("Content-Encoding", "").wantHeader("ETag", "").wantHeader("Content-Digest", "")
		fixture.Equal(t.T, "the body", plain.body, "receipt")
	})
}

func TestAWindowsSubjectLeavesTheBodyForTheHandler(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		limit := must.Get(oncehttp.Window(must.Get(window.NewLocal(window.Config{Limit: 1, Per: time.Hour})),
			oncehttp.WindowConfig{Subject: func(r *http.Request) string {
				defer r.Body.Close()
				return r.FormValue("id")
			}}))
		s := t.serve(setup{inner: limit, handler: func(w http.ResponseWriter, r *http.Request) {
			parts, err := r.MultipartReader()
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			must.Get(io.Copy(w, must.Get(parts.NextPart())))
		}})
		kind, body := multipartBody("x", "@scan.pdf", "%PDF", "id", "7")
		r := request{body: body, header: http.Header{"Content-Type": {kind}}}
		fixture.Equal(t.T, "what the handler read", s.send(r).body, "%PDF")
		s.send(r).wantProblem(429, oncehttp.ProblemTooSoon, "")
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (send roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return send(r) }

func TestTheTransportDoesNotRetryWhatCannotPass(t *testing.T) {
	untrusted, plain := httptest.NewUnstartedServer(nil), httptest.NewServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	defer plain.Close()
	for _, url := range []string{untrusted.URL, strings.Replace(plain.URL, "http", "https", 1), strings.Replace(plain.URL, "http", "ftp", 1), "http:///pay"} {
		attempts := 0
		transport := &oncehttp.Transport{MaxWait: time.Millisecond, Base: roundTripper(func(r *http.Request) (*http.Response, error) {
			attempts++
			return new(http.Transport).RoundTrip(r)
		})}
		if _, err := transport.RoundTrip(must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost, url, nil))); err == nil || attempts != 1 {
			t.Errorf("%s: %d attempts, and then %v", url, attempts, err)
		}
	}
}
