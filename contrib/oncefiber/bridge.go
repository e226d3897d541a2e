package oncefiber

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/gofiber/fiber/v3"
)

// headerKey finds the response's headers inside protected handlers. oncehttp goes by the identity of that
// map to tell its middleware on one request from that on the parts of a batch.
type headerKey struct{}

func serve(c fiber.Ctx, h http.HandlerFunc) {
	header, _ := c.Context().Value(headerKey{}).(http.Header)
	if header == nil {
		header = make(http.Header)
	}
	w := &outer{c: c, header: header}
	if h(w.load(), request(c)); !w.written {
		w.store()
	}
}

func handler(h http.HandlerFunc) fiber.Handler {
	return func(c fiber.Ctx) error {
		serve(c, h)
		return nil
	}
}

func ask[T any](r *http.Request, hook func(fiber.Ctx) T) T { return hook(Context(r)) }

func wrap(middleware func(http.Handler) http.Handler, err error) (fiber.Handler, error) {
	if err != nil {
		return nil, err
	}
	return func(c fiber.Ctx) (err error) {
		serve(c, middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer c.SetContext(c.Context())
			if direct, unprotected := w.(*outer); unprotected {
				direct.store()
				direct.written, err = true, c.Next()
				return
			}
			c.SetContext(context.WithValue(r.Context(), headerKey{}, w.Header()))
			if accepted := r.Header.Get("Accept-Encoding"); accepted != c.Get("Accept-Encoding") {
				c.Request().Header.Set("Accept-Encoding", accepted) // narrowed to what a replay can unpack
			}
			if err := c.Next(); err != nil && c.App().ErrorHandler(c, err) != nil {
				_ = c.SendStatus(http.StatusInternalServerError) // as Fiber does
			}
			status, body := c.Response().StatusCode(), c.Response().Body()
			if (&outer{c: c, header: w.Header()}).load(); status != http.StatusOK || len(body) > 0 {
				w.WriteHeader(status)
				_, _ = w.Write(body)
			}
		})).ServeHTTP)
		return err
	}, nil
}

// request copies all but the body, since Fiber reuses its memory.
func request(c fiber.Ctx) *http.Request {
	from := c.Request()
	r := &http.Request{
		Method: string(from.Header.Method()), RequestURI: string(from.RequestURI()), Host: string(from.Host()),
		RemoteAddr: c.RequestCtx().RemoteAddr().String(), TLS: c.RequestCtx().TLSConnectionState(),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Pattern: c.Route().Path,
		Header: make(http.Header), Body: &body{c: c}, ContentLength: int64(max(from.Header.ContentLength(), -1)),
	}
	var err error
	if r.URL, err = url.ParseRequestURI(r.RequestURI); err != nil { // Fiber is more lenient
		r.URL = &url.URL{Path: r.RequestURI}
	}
	for name, value := range from.Header.All() {
		r.Header.Add(string(name), string(value))
	}
	return r.WithContext(context.WithValue(c.Context(), contextKey{}, c))
}

// body leaves a streamed request alone unless it is read.
type body struct {
	c      fiber.Ctx
	reader io.Reader
}

func (b *body) Read(p []byte) (int, error) {
	if b.reader == nil {
		b.reader = bytes.NewReader(b.c.Request().Body())
	}
	return b.reader.Read(p)
}

func (*body) Close() error { return nil }

// outer is what the middleware writes to.
type outer struct {
	c              fiber.Ctx
	header         http.Header
	written, begun bool // the status; the body
}

func (*outer) AnswersLater() bool    { return false }
func (w *outer) Header() http.Header { return w.header }

// load reads Fiber's headers, without those that follow from the body.
func (w *outer) load() *outer {
	clear(w.header)
	from := &w.c.Response().Header
	for name, value := range from.All() {
		w.header.Add(string(name), string(value))
	}
	delete(w.header, "Content-Length")
	delete(w.header, "Transfer-Encoding")
	return w
}

func (w *outer) store() {
	to := &w.c.Response().Header
	var old []string
	for name := range to.All() {
		old = append(old, string(name))
	}
	for _, name := range old {
		to.Del(name)
	}
	for name, values := range w.header {
		for _, value := range values {
			to.Add(name, value)
		}
	}
}

func (w *outer) WriteHeader(status int) {
	if !w.written {
		w.written = true
		w.store()
		w.c.Status(status)
	}
}

func (w *outer) Write(p []byte) (int, error) {
	if w.WriteHeader(http.StatusOK); w.begun {
		w.c.Response().AppendBody(p)
	} else {
		w.c.Response().SetBody(p)
	}
	w.begun = true
	return len(p), nil
}
