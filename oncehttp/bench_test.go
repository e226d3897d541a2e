package oncehttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
)

type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}

func BenchmarkIdempotency(b *testing.B) {
	const item = `{"sku":"A-1042-XL","quantity":2,"price":19.90,"description":"A cotton shirt, blue, with long sleeves"},`
	d := rig.Shared(b, rig.Single)
	c := must.Get(onceward.New(d.Client(b), onceward.Config{Prefix: d.Prefix}))
	defer c.Close()
	protect := must.Get(oncehttp.Idempotency(c, oncehttp.Config{Scope: user}))

	for _, size := range []int{1 << 10, 256 << 10} {
		body := "[" + strings.Repeat(item, size/len(item)) + "null]"
		response := []byte(body)
		handler := protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", jsonType)
			_, _ = w.Write(response)
		}))
		for name, step := range map[string]int64{"first": 1, "replay": 0} {
			b.Run(name+"/"+strconv.Itoa(size), func(b *testing.B) {
				var count atomic.Int64
				prefix := onceward.NewID()
				b.ReportAllocs()
				b.SetParallelism(32)
				b.RunParallel(func(pb *testing.PB) {
					r := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/pay", strings.NewReader(body))
					r.Header.Set("Content-Type", jsonType)
					for pb.Next() {
						r.Header.Set(oncehttp.KeyHeader, prefix+strconv.FormatInt(count.Add(step), 10))
						r.Body = io.NopCloser(strings.NewReader(body))
						handler.ServeHTTP(discard{}, r)
					}
				})
			})
		}
	}
}
