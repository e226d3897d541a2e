package oncegin

import (
	"bufio"
	"context"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

func serve(c *gin.Context, h http.HandlerFunc) {
	r := c.Request.WithContext(context.WithValue(c.Request.Context(), contextKey{}, c))
	r.Pattern = c.FullPath()
	h(&outer{c.Writer, c, len(c.Errors)}, r)
}

func handler(h http.HandlerFunc) gin.HandlerFunc { return func(c *gin.Context) { serve(c, h) } }

// ask gives hook the middleware's copy of the request, whose body it may read.
func ask[T any](r *http.Request, hook func(*gin.Context) T) T {
	c := Context(r)
	defer func(own *http.Request) { c.Request = own }(c.Request)
	c.Request = r
	return hook(c)
}

func wrap(middleware func(http.Handler) http.Handler, err error) (gin.HandlerFunc, error) {
	if err != nil {
		return nil, err
	}
	return func(c *gin.Context) {
		reached := false
		serve(c, middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer func(writer gin.ResponseWriter, request *http.Request) { c.Writer, c.Request = writer, request }(c.Writer, c.Request)
			in := &inner{ResponseWriter: c.Writer, to: w, status: http.StatusOK, size: -1}
			if _, unprotected := w.(*outer); !unprotected {
				c.Writer = in
			}
			reached, c.Request = true, r
			if c.Next(); in.status != http.StatusOK {
				in.WriteHeaderNow()
			}
		})).ServeHTTP)
		if !reached {
			c.Abort()
		}
	}, nil
}

// outer is what the middleware writes to.
type outer struct {
	gin.ResponseWriter
	c             *gin.Context
	earlierErrors int
}

func (w *outer) AnswersLater() bool          { return len(w.c.Errors) > w.earlierErrors }
func (w *outer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// inner is what a protected handler writes to. As Gin's own writer does, it holds the status back until the body begins.
type inner struct {
	gin.ResponseWriter // for CloseNotify and Pusher
	to                 http.ResponseWriter
	status, size       int
}

func (w *inner) Header() http.Header         { return w.to.Header() }
func (w *inner) Status() int                 { return w.status }
func (w *inner) Size() int                   { return w.size }
func (w *inner) Written() bool               { return w.size >= 0 }
func (w *inner) Unwrap() http.ResponseWriter { return w.to }

func (w *inner) WriteHeader(status int) {
	if status > 0 && !w.Written() {
		w.status = status
	}
}

func (w *inner) WriteHeaderNow() {
	if !w.Written() {
		w.size = 0
		w.to.WriteHeader(w.status)
	}
}

func (w *inner) Write(p []byte) (int, error) {
	w.WriteHeaderNow()
	n, err := w.to.Write(p)
	w.size += n
	return n, err
}

func (w *inner) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *inner) Flush() {
	w.WriteHeaderNow()
	_ = http.NewResponseController(w.to).Flush()
}

func (w *inner) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.size = max(w.size, 0)
	return http.NewResponseController(w.to).Hijack()
}
