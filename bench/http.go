package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	fiberredis "github.com/gofiber/storage/redis/v3"
	"github.com/valyala/fasthttp"

	"github.com/onceward/onceward/contrib/oncefiber"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
)

// Handlers are called in the process, with requests and buffers reused as a
// server reuses them. A handler answers with the order that it was sent.
func httpRows() []row {
	sides := func(size int, t targets) func(*lab) []side {
		return func(l *lab) []side {
			s, order := l.redis(rig.Single), orderJSON(size)
			return []side{s.middleware(order), s.fiber(order).against(t)}
		}
	}
	return []row{
		{name: "HTTP middleware, 1 KB", callers: allCallers, sides: sides(1<<10, atLeast(1, 2, 3))},
		{name: "HTTP middleware, 1 KB, replay", stored: 1000, sides: sides(1<<10, targets{64: 2})},
		{name: "oncefiber, 1 KB", callers: []int{1, 64}, sides: func(l *lab) []side {
			s, order := l.redis(rig.Single), orderJSON(1<<10)
			once := must(oncefiber.Idempotency(s.onceward(), oncefiber.Config{Scope: func(fiber.Ctx) string { return scope }}))
			return []side{ours(underFiber(once, order)), s.fiber(order)}
		}},
		{name: "HTTP middleware, 256 KB", sides: sides(256<<10, targets{64: 0.7})},
		{name: "HTTP middleware, 256 KB, replay", stored: 64, sides: sides(256<<10, targets{64: 0.7})},
	}
}

// orderJSON returns an order of a little over size bytes, with keys in no sorted order.
func orderJSON(size int) []byte {
	order := []byte(`{"customer":{"name":"Zoë O'Neill","id":48213,"email":"zoe@example.com"},"currency":"EUR","gift":false,` +
		`"shipping":{"street":"12 Harbour Road","city":"Galway","postcode":"H91 X2Y3","note":null},"items":[`)
	for i := 0; len(order) < size; i++ {
		order = fmt.Appendf(order, `{"sku":"MUG-%05d","title":"Stoneware mug, 3.5\" tall","quantity":%d,"price":%d.95,"tags":["kitchen","sale"]},`,
			i*7919%100_000, 1+i%4, 5+i%40)
	}
	order = append(order[:len(order)-1], "]}"...)
	check(expect(json.Valid(order), nil))
	return order
}

func (s *site) middleware(order []byte) side {
	once := must(oncehttp.Idempotency(s.onceward(), oncehttp.Config{Scope: func(*http.Request) string { return scope }}))
	buffers := sync.Pool{New: func() any { return new(bytes.Buffer) }}
	handler := once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(body)
		body.Reset()
		if _, err := body.ReadFrom(r.Body); err != nil || r.Header.Get(repeatHeader) != "" {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Location", r.Header.Get(oncehttp.KeyHeader))
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(body.Bytes()) // the caller checks what arrived
	}))

	exchanges := sync.Pool{New: func() any { return newExchange() }}
	return ours(func(ctx context.Context, j job) error {
		x := exchanges.Get().(*exchange)
		defer exchanges.Put(x)
		handler.ServeHTTP(x, x.begin(ctx, j, order))
		return expectCreated(x.status, x.header.Get("Location") == j.id && bytes.Equal(x.Bytes(), order))
	})
}

// An exchange is a reusable request, and the writer of its response.
type exchange struct {
	bytes.Buffer

	request http.Request
	sent    bytes.Reader
	header  http.Header
	status  int
}

func newExchange() *exchange {
	x := &exchange{header: http.Header{}}
	x.request = http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: "/orders"}, ProtoMajor: 1, ProtoMinor: 1, Body: io.NopCloser(&x.sent),
		Header: http.Header{"Content-Type": {"application/json"}, oncehttp.KeyHeader: {""}},
	}
	return x
}

func (x *exchange) begin(ctx context.Context, j job, body []byte) *http.Request {
	x.Reset()
	clear(x.header)
	x.status = 0
	x.sent.Reset(body)
	x.request.ContentLength = int64(len(body))
	x.request.Header[oncehttp.KeyHeader][0] = j.id
	x.request.Header.Del(repeatHeader)
	if j.repeat {
		x.request.Header.Set(repeatHeader, "true")
	}
	return x.request.WithContext(ctx)
}

func (x *exchange) Header() http.Header    { return x.header }
func (x *exchange) WriteHeader(status int) { x.status = status }

// fiber is scoped as its manual advises. It does less than Onceward: it does not
// compare bodies, and its default lock keeps out duplicates in one process only.
func (s *site) fiber(order []byte) side {
	return side{name: "Fiber's, on Redis", call: underFiber(idempotency.New(idempotency.Config{
		Storage:   fiberredis.NewFromConnection(s.goRedis()),
		KeyHeader: oncehttp.KeyHeader,
		KeyScope:  func(fiber.Ctx) string { return scope },
	}), order)}
}

func underFiber(middleware fiber.Handler, order []byte) call {
	app := fiber.New()
	app.Use(middleware)
	app.Post("/orders", func(c fiber.Ctx) error {
		if c.Get(repeatHeader) != "" {
			return errRanTwice
		}
		c.Set("Content-Type", "application/json")
		c.Set("Location", c.Get(oncehttp.KeyHeader))
		_, err := c.Status(http.StatusCreated).Write(c.Body())
		return err
	})
	handler := app.Handler()

	exchanges := sync.Pool{New: func() any { return new(fasthttp.RequestCtx) }}
	return func(_ context.Context, j job) error {
		x := exchanges.Get().(*fasthttp.RequestCtx)
		defer exchanges.Put(x)
		x.Request.Reset()
		x.Response.Reset()
		x.ResetUserValues()
		x.Request.Header.SetMethod(http.MethodPost)
		x.Request.SetRequestURI("/orders")
		x.Request.Header.SetContentType("application/json")
		x.Request.Header.Set(oncehttp.KeyHeader, j.id)
		if j.repeat {
			x.Request.Header.Set(repeatHeader, "true")
		}
		x.Request.SetBodyRaw(order)
		handler(x)
		return expectCreated(x.Response.StatusCode(), string(x.Response.Header.Peek("Location")) == j.id && bytes.Equal(x.Response.Body(), order))
	}
}

func expectCreated(status int, rightContent bool) error {
	if status != http.StatusCreated {
		return fmt.Errorf("status %d", status)
	}
	return expect(rightContent, nil)
}
