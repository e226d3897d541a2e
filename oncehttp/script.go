package oncehttp

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"net/http"
	"time"
)

//go:embed onceward.js
var script []byte

// Script returns a handler that serves the browser script. The script stops a form from being submitted twice, and
// offers onceward.fetch, which keeps a key or token across retries and reloads. It needs no more of a
// Content-Security-Policy than script-src 'self'.
func Script() http.Handler {
	etag := fmt.Sprintf(`"%.16x"`, sha256.Sum256(script))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Type", "text/javascript; charset=utf-8")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", etag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(script))
	})
}
