package main

import (
	"crypto/rand"
	"embed"
	"html/template"
	"io/fs"
	"net/http"

	"github.com/onceward/onceward/oncehttp"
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

var index = template.Must(template.ParseFS(web, "web/index.html"))

// page has the order in its address, so that a reload or a second tab is about the same one.
func page(forms *oncehttp.Tokens) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if visitor(r) == "" {
			cookie := &http.Cookie{Name: visitorCookie, Value: rand.Text(), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
			http.SetCookie(w, cookie)
			r.Header.Set("Cookie", visitorCookie+"="+cookie.Value)
		}
		order := r.URL.Query().Get("order")
		if order == "" {
			http.Redirect(w, r, "/?order="+rand.Text()[:6], http.StatusSeeOther)
			return
		}
		field, err := forms.Field(w, r)
		if err != nil {
			http.Error(w, "the form could not be issued", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'")
		_ = index.Execute(w, struct { // fails only if the client has gone
			Order string
			Token template.HTML
		}{order, field})
	})
}

func assets() http.Handler {
	root, _ := fs.Sub(web, "web") // fails only for a malformed name
	return http.FileServerFS(root)
}
