package main

import (
	"crypto/rand"
	"embed"
	"io/fs"
	"net/http"
)

const visitorCookie = "visitor"

//go:embed web
var web embed.FS

// visitor stands for a real shop's authentication.
func visitor(r *http.Request) string {
	cookie, err := r.Cookie(visitorCookie)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func page() http.Handler {
	root, _ := fs.Sub(web, "web") // fails only for a malformed name
	files := http.FileServerFS(root)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" && visitor(r) == "" {
			http.SetCookie(w, &http.Cookie{Name: visitorCookie, Value: rand.Text(), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'")
		files.ServeHTTP(w, r)
	})
}
