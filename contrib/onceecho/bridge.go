package onceecho

import (
	"context"
	"net/http"

	"github.com/labstack/echo/v5"
)

func serve(c *echo.Context, h http.HandlerFunc) {
	r := c.Request().WithContext(context.WithValue(c.Request().Context(), contextKey{}, c))
	r.Pattern = c.Path()
	h(outer{c.Response()}, r)
}

func handler(h http.HandlerFunc) echo.HandlerFunc {
	return func(c *echo.Context) error {
		serve(c, h)
		return nil
	}
}

// ask gives hook the middleware's copy of the request, whose body it may read.
func ask[T any](r *http.Request, hook func(*echo.Context) T) T {
	c := Context(r)
	defer c.SetRequest(c.Request())
	c.SetRequest(r)
	return hook(c)
}

func wrap(middleware func(http.Handler) http.Handler, err error) (echo.MiddlewareFunc, error) {
	if err != nil {
		return nil, err
	}
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) (err error) {
			serve(c, middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer c.SetRequest(c.Request())
				c.SetRequest(r)
				if _, unprotected := w.(outer); unprotected {
					err = next(c)
					return
				}
				defer c.SetResponse(c.Response())
				c.SetResponse(echo.NewResponse(w, c.Logger()))
				if err := next(c); err != nil {
					c.Echo().HTTPErrorHandler(c, err)
				}
			})).ServeHTTP)
			return err
		}
	}, nil
}

// outer is what the middleware writes to.
type outer struct{ http.ResponseWriter }

func (outer) AnswersLater() bool            { return false }
func (w outer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
