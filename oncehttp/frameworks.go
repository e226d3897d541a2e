package oncehttp

import (
	"net/http"
	"reflect"
	"strings"
)

// A FrameworkWriter is what an adapter for a web framework gives to this package's middleware.
type FrameworkWriter interface {
	http.ResponseWriter

	// AnswersLater is asked when a handler has written nothing. It reports whether the framework may yet answer
	// for the handler, after the middleware has returned. If so the outcome is unknown, and otherwise it is 200.
	AnswersLater() bool
}

// answersElsewhere reports whether a handler that wrote nothing may yet have had an answer other than 200, which is
// sent around the middleware. Storing 200 would then tell a retry that a failure had succeeded. Silence is sure to mean
// 200 only on net/http's own server, or its test recorder, with no Gin or Echo in between.
func answersElsewhere(w http.ResponseWriter, r *http.Request) bool {
	for {
		if framework, ok := w.(FrameworkWriter); ok {
			return framework.AnswersLater()
		}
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
			_, recorded := w.(interface{ Result() *http.Response })
			return !recorded && !underNetHTTP(r)
		}
		w = wrapper.Unwrap()
	}
}

// underNetHTTP reports whether net/http is serving r. Adapters from other servers do not set its context's keys.
func underNetHTTP(r *http.Request) bool { return r.Context().Value(http.ServerContextKey) != nil }
