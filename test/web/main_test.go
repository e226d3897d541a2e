package web

import (
	"log/slog"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.ReleaseMode)
	rig.Main(m)
}

func newClient(t *testing.T) *onceward.Client {
	d := rig.Shared(t, rig.Miniredis)
	c := must.Get(onceward.New(d.Client(t), onceward.Config{Prefix: d.Prefix, Wait: rig.Patience, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { c.Close() })
	return c
}

func ann(*http.Request) string { return "ann" }
