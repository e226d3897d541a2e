package oncehttp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A ProblemWriter answers a request with a problem. Retry-After and Cache-Control are already set.
type ProblemWriter func(w http.ResponseWriter, r *http.Request, p *Problem)

func (write ProblemWriter) refuse(w http.ResponseWriter, r *http.Request, p *Problem, log *slog.Logger) {
	switch {
	case errors.Is(p.Err, context.Canceled):
	case p.Type == ProblemInternal || p.Type == ProblemUnavailable:
		log.ErrorContext(r.Context(), "onceward: a request was refused because it could not be checked", "error", p.Err)
	case p.Type == ProblemUnknownOutcome && p.RetryAfter > 0: // there is a reconcile hook, which may be failing
		log.WarnContext(r.Context(), "onceward: a request's outcome is not settled yet", "error", p.Err)
	}
	w.Header().Set("Cache-Control", "no-store")
	if p.RetryAfter > 0 {
		// Or a middleware further out would replay this passing refusal for a day. A batch is not refused with its part.
		if outer := marksFrom(nest(w, r).Context()); outer != nil {
			watcher := &statusWatcher{ResponseWriter: w}
			w = watcher
			defer func() { outer.noteUndone(cmp.Or(watcher.status, http.StatusOK)) }()
		}
		seconds := (p.RetryAfter + time.Second - 1) / time.Second
		w.Header().Set("Retry-After", strconv.FormatInt(int64(seconds), 10))
	}
	if write == nil {
		write = WriteProblem
	}
	write(w, r, p)
}

// A statusWatcher notes the status that a [ProblemWriter] chooses.
type statusWatcher struct {
	http.ResponseWriter
	status int
}

func (w *statusWatcher) WriteHeader(status int) {
	if w.status == 0 && isFinal(status) {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWatcher) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// The page has no style or script, so it shows under any Content-Security-Policy.
const problemPage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>%[1]s</title>
<h1>%[1]s</h1>
<p>%[2]s</p>
</html>
`

// WriteProblem is the default [ProblemWriter]. It sends application/problem+json, or a plain page to a browser
// that submitted a form: a request that accepts text/html and has no key or token in its headers.
func WriteProblem(w http.ResponseWriter, r *http.Request, p *Problem) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.Header[KeyHeader] == nil && r.Header[TokenHeader] == nil && strings.Contains(r.Header.Get("Accept"), "text/html") {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(p.Status)
		_, _ = fmt.Fprintf(w, problemPage, html.EscapeString(p.Title), html.EscapeString(p.Detail))
		return
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p)
}
