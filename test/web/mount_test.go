package web

import (
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v5"
)

// These mount the middleware by hand, as programs do that have no module from contrib.

func mountInChi(router chi.Router, once func(http.Handler) http.Handler, pay http.HandlerFunc) {
	router.With(once).Post("/carts/{cart}/pay", pay)
}

func mountInGin(router *gin.Engine, once func(http.Handler) http.Handler, pay gin.HandlerFunc) {
	adapted := func(c *gin.Context) {
		outer, request := c.Writer, c.Request
		defer func() { c.Writer, c.Request = outer, request }()
		once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// This is the only way that Gin offers to put its writer around another.
			c.Writer, c.Request = gin.CreateTestContextOnly(w, router).Writer, r
			c.Next()
			c.Writer.WriteHeaderNow()
		})).ServeHTTP(outer, request)
		c.Abort() // or Gin would go on to the handler after a replay
	}
	router.POST("/carts/:cart/pay", adapted, pay)
}

func mountInEcho(router *echo.Echo, once func(http.Handler) http.Handler, pay echo.HandlerFunc) {
	// Echo would answer for the handler only after the middleware has returned.
	answerNow := func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			if err := next(c); err != nil {
				router.HTTPErrorHandler(c, err)
			}
			_, err := c.Response().Write(nil)
			return err
		}
	}
	router.POST("/carts/:cart/pay", pay, echo.WrapMiddleware(once), answerNow)
}
