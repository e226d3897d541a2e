package web

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/adaptor"

	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/oncetest"
)

func TestAnswerThatFibersAdaptorHidesIsNotReplayedAsASuccess(t *testing.T) {
	once, err := oncehttp.Idempotency(oncetest.New(t).Client, oncehttp.Config{Unscoped: true})
	if err != nil {
		t.Fatal(err)
	}
	app := fiber.New()
	app.Post("/pay", adaptor.HTTPMiddleware(once), func(c fiber.Ctx) error { return c.SendStatus(http.StatusPaymentRequired) })
	for _, want := range []int{http.StatusPaymentRequired, http.StatusInternalServerError} {
		r := httptest.NewRequest(http.MethodPost, "/pay", nil)
		r.Header.Set(oncehttp.KeyHeader, "k")
		if got, err := app.Test(r, fiber.TestConfig{}); err != nil || got.StatusCode != want {
			t.Fatalf("got %v, %v; want status %d", got, err, want)
		}
	}
}
