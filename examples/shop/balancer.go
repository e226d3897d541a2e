package main

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
)

// The page sets this cookie to have the response to its next payment dropped.
const dropCookie = "drop"

// newBalancer takes the instances in turn. Payments have a turn of their own, so
// that two in a row always reach different instances.
func newBalancer(instances []*url.URL) http.Handler {
	var reads, payments atomic.Uint64
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		turn := &reads
		if r.In.Method == http.MethodPost {
			turn = &payments
		}
		r.SetURL(instances[(turn.Add(1)-1)%uint64(len(instances))])
	}}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := r.Cookie(dropCookie); err != nil || r.Method != http.MethodPost {
			proxy.ServeHTTP(w, r)
			return
		}
		proxy.ServeHTTP(httptest.NewRecorder(), r)

		// The connection breaks after a start, since a browser that has heard
		// nothing at all may send the request again by itself.
		http.SetCookie(w, &http.Cookie{Name: dropCookie, Path: "/", MaxAge: -1})
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
}
