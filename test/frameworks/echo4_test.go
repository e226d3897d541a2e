package frameworks_test

import (
	"net/http"

	"github.com/labstack/echo/v4"
)

// This is the recipe in contrib/onceecho/README.md, and a test keeps them the same.
func mountInEcho4(e *echo.Echo, once func(http.Handler) http.Handler, pay echo.HandlerFunc) {
	// Echo would answer for the handler only after the middleware has returned.
	answerNow := func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			if err := next(c); err != nil {
				c.Error(err)
			}
			_, err := c.Response().Write(nil)
			return err
		}
	}
	e.POST("/pay", pay, echo.WrapMiddleware(once), answerNow)
}
