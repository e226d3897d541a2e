package web

import (
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/token"
)

//go:embed testdata
var files embed.FS

var pages = template.Must(template.ParseFS(files, "testdata/*.html"))

const strictPolicy = "default-src 'none'; script-src 'self'; connect-src 'self'; form-action 'self'"

// A shop counts its charges, and can hold or lose its answers.
type shop struct {
	t        *testing.T
	url      string
	requests atomic.Int64 // to pay, that reached the server
	charges  atomic.Int64
	tokens   atomic.Int64 // issued to scripts

	hold  sync.RWMutex                     // locked to keep charges from ending
	fault atomic.Pointer[http.HandlerFunc] // if set, answers in place of the real answer
}

func openShop(t *testing.T, withScript bool) *shop {
	s, c := &shop{t: t}, newClient(t)
	forms := must.Get(oncehttp.NewTokens(must.Get(token.New(c, token.Config{})), "checkout", oncehttp.Config{Scope: ann}))
	byKey := must.Get(oncehttp.Idempotency(c, oncehttp.Config{Scope: ann, Required: true}))
	byCart := must.Get(oncehttp.Idempotency(c, oncehttp.Config{
		Scope: ann,
		Key:   func(r *http.Request, _ []byte) (string, error) { return "cart " + r.PathValue("cart"), nil },
	}))
	show := func(w http.ResponseWriter, action string, field template.HTML) {
		must.Do(pages.ExecuteTemplate(w, "form.html", map[string]any{"Script": withScript, "Action": action, "Field": field}))
	}
	charge := http.HandlerFunc(s.charge)

	mux := http.NewServeMux()
	mux.Handle("GET /onceward.js", oncehttp.Script())
	mux.Handle("GET /testdata/", http.FileServerFS(files))
	mux.HandleFunc("GET /form", func(w http.ResponseWriter, r *http.Request) { show(w, "/pay", must.Get(forms.Field(w, r))) })
	mux.HandleFunc("GET /cart", func(w http.ResponseWriter, _ *http.Request) { show(w, "/carts/7/pay", "") })
	mux.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		s.tokens.Add(1)
		forms.Issue(w, r)
	})
	mux.Handle("POST /pay", s.network(forms.Protect(charge)))
	mux.Handle("POST /api/pay", s.network(byKey(charge)))
	mux.Handle("POST /carts/{cart}/pay", s.network(byCart(charge)))

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", strictPolicy)
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *shop) charge(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if !strings.Contains(r.FormValue("email"), "@") {
		w.WriteHeader(http.StatusUnprocessableEntity)
		fmt.Fprint(w, "That is no address")
		return
	}
	n := s.charges.Add(1)
	s.hold.RLock()
	defer s.hold.RUnlock()
	fmt.Fprintf(w, "Receipt %d by %s", n, template.HTMLEscapeString(r.FormValue("method")))
}

func (s *shop) network(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fault := s.fault.Load()
		s.requests.Add(1)
		if fault == nil {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		(*fault)(w, r)
	})
}

func (s *shop) holdAnswers() (release func()) {
	s.hold.Lock()
	release = sync.OnceFunc(s.hold.Unlock)
	s.t.Cleanup(release)
	return release
}

func (s *shop) loseAnswers() (mend func()) {
	s.fault.Store(new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })))
	return func() { s.fault.Store(nil) }
}

func (s *shop) spoilNextAnswer(answer http.HandlerFunc) {
	s.fault.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.fault.Store(nil)
		answer(w, r)
	})))
}

func (s *shop) awaitRequests(n int64) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprint(n, " requests"), func() bool { return s.requests.Load() >= n })
}

func (s *shop) want(what string, count *atomic.Int64, n int64) {
	s.t.Helper()
	if got := count.Load(); got != n {
		s.t.Fatalf("%d %s, want %d", got, what, n)
	}
}

func (s *shop) wantCharges(n int64)  { s.t.Helper(); s.want("charges", &s.charges, n) }
func (s *shop) wantRequests(n int64) { s.t.Helper(); s.want("requests", &s.requests, n) }
