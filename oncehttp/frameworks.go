package oncehttp

import (
	"net/http"
	"reflect"
	"strings"
)

// answersElsewhere reports whether a handler that wrote nothing may yet have had an answer other than 200, which
// its framework sends around the middleware. Storing 200 would then tell a retry that a failure had succeeded.
func answersElsewhere(w http.ResponseWriter) bool {
	for {
		// Some Gin adapters leave the handler with the outer writer.
		if gin, ok := w.(interface {
			Written() bool
			Status() int
		}); ok && (gin.Written() || gin.Status() > http.StatusOK) {
			return true
		}
		// Echo turns a handler's error into a response only after all middleware has returned.
		if t := reflect.TypeOf(w); t.Kind() == reflect.Pointer && strings.HasPrefix(t.Elem().PkgPath(), "github.com/labstack/echo") {
			return true
		}
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return false
		}
		w = wrapper.Unwrap()
	}
}
