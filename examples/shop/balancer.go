package main

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
)

// The page sends this header to have the response dropped.
const dropHeader = "Shop-Drop"

// newBalancer takes the living instances in turn. Payments have a turn of their own, so
// that two in a row reach different instances.
func newBalancer(instances []*machine) http.Handler {
	var reads, payments atomic.Uint64
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			turn := &reads
			if strings.HasPrefix(r.In.URL.Path, "/orders/") {
				turn = &payments
			}
			for range instances {
				m := instances[(turn.Add(1)-1)%uint64(len(instances))]
				if r.SetURL(m.url); m.running.Load() != nil {
					break
				}
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(dropHeader) == "" {
			proxy.ServeHTTP(w, r)
			return
		}
		proxy.ServeHTTP(httptest.NewRecorder(), r)

		// The connection breaks after a start, since a browser that has heard
		// nothing at all may send the request again by itself.
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
}
