package frameworks_test

import (
	"bytes"
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/labstack/echo/v4"

	"github.com/onceward/onceward/internal/testkit/must"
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

func TestReadmeHasTheRecipeForEcho4(t *testing.T) {
	recipe := regexp.MustCompile(`(?s)\nfunc mountInEcho4.*?\n}\n`).Find(must.Get(os.ReadFile("echo4_test.go")))
	if recipe == nil || !bytes.Contains(must.Get(os.ReadFile("../../contrib/onceecho/README.md")), recipe) {
		t.Fatal("the README's recipe differs from the one that is tested")
	}
}
