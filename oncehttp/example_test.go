package oncehttp_test

import (
	"fmt"
	"html/template"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

func ExampleIdempotency() {
	c, stop := connect()
	defer stop()
	once, err := oncehttp.Idempotency(c, oncehttp.Config{Scope: signedInUser, Required: true})
	check(err)
	charge := once(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Println("charging")
		w.WriteHeader(http.StatusCreated)
	}))

	for _, body := range []string{`{"cents":500}`, `{ "cents": 500 }`, `{"cents":900}`} {
		r, w := httptest.NewRequest(http.MethodPost, "/charges", strings.NewReader(body)), httptest.NewRecorder()
		r.Header.Set("Idempotency-Key", "order-7")
		charge.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Header().Values("Idempotent-Replayed"))
	}
	// Output:
	// charging
	// 201 []
	// 201 [true]
	// 422 []
}

func ExampleMarkUnknown() {
	c, stop := connect()
	defer stop()
	once, err := oncehttp.Idempotency(c, oncehttp.Config{Scope: signedInUser})
	check(err)
	charge := once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		oncehttp.MarkUnknown(r.Context())
		http.Error(w, "The card processor did not answer.", http.StatusGatewayTimeout)
	}))

	for range 2 {
		r, w := httptest.NewRequest(http.MethodPost, "/charges", nil), httptest.NewRecorder()
		r.Header.Set("Idempotency-Key", "order-7")
		charge.ServeHTTP(w, r)
		fmt.Println(w.Code, strings.Contains(w.Body.String(), string(oncehttp.ProblemUnknownOutcome)))
	}
	// Output:
	// 504 false
	// 500 true
}

func ExampleTokens() {
	c, stop := connect()
	defer stop()
	store, err := token.New(c, token.Config{})
	check(err)
	tokens, err := oncehttp.NewTokens(store, "checkout", oncehttp.Config{Scope: signedInUser})
	check(err)

	page := template.Must(template.New("").Parse(`<form method="post">{{.}}<button>Pay</button></form>`))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		field, err := tokens.Field(w, r)
		check(err)
		check(page.Execute(w, field))
	})
	mux.Handle("POST /", tokens.Protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Println("charging")
		fmt.Fprint(w, "Thank you")
	})))
	server := httptest.NewServer(mux)
	defer server.Close()

	// A visitor loads the form, and double-clicks.
	issued := regexp.MustCompile(`value="(\w+)"`).FindStringSubmatch(text(http.Get(server.URL)))[1]
	for range 2 {
		fmt.Println(text(http.PostForm(server.URL, url.Values{oncehttp.TokenField: {issued}})))
	}
	// Output:
	// charging
	// Thank you
	// Thank you
}

func ExampleWindow() {
	attempts, err := window.NewLocal(window.Config{Limit: 1, Per: time.Hour})
	check(err)
	limit, err := oncehttp.Window(attempts, oncehttp.WindowConfig{Subject: signedInUser})
	check(err)
	apply := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for range 2 {
		w := httptest.NewRecorder()
		apply.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/apply", nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 429
}

func ExampleScript() {
	mux := http.NewServeMux()
	mux.Handle("GET /onceward.js", oncehttp.Script()) // <script src="/onceward.js" defer></script>

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/onceward.js", nil))
	fmt.Println(w.Code, w.Header().Get("Content-Type"))
	// Output: 200 text/javascript; charset=utf-8
}

func ExampleTransport() {
	keys := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if keys <- r.Header.Get("Idempotency-Key"); len(keys) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, "charged")
	}))
	defer server.Close()

	client := &http.Client{Transport: &oncehttp.Transport{}}
	fmt.Println(text(client.Post(server.URL, "application/json", strings.NewReader(`{"cents":500}`))))
	first, second := <-keys, <-keys
	fmt.Println("one key:", first == second)
	// Output:
	// charged
	// one key: true
}

// signedInUser stands for your authentication.
func signedInUser(*http.Request) string { return "ann" }

func connect() (c *onceward.Client, stop func()) {
	server := miniredis.NewMiniRedis()
	check(server.Start())
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	c, err := onceward.New(rdb, onceward.Config{})
	check(err)
	return c, func() {
		c.Close()
		rdb.Close()
		server.Close()
	}
}

func text(resp *http.Response, err error) string {
	check(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(err)
	return string(body)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
