package oncehttp

import (
	"log/slog"
	"net/http"

	"github.com/onceward/onceward/adapter"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/window"
)

// WindowConfig sets up [Window].
type WindowConfig struct {
	// Subject says whose attempt a request is. It is required. An empty name refuses the request. It may
	// read up to 32 MiB of the body, as FormValue does, and the handler still gets all of it.
	Subject func(r *http.Request) string

	// FailOpen lets a request run unprotected when Redis does not answer, and tells the Client's Observer. It is for
	// routes where a repeat costs less than an outage.
	FailOpen bool

	// WriteProblem replaces [WriteProblem].
	WriteProblem ProblemWriter
}

// Window returns middleware that answers 429, with Retry-After, to a subject that has used up its window. Every
// request counts but OPTIONS, which a browser sends by itself. Put it inside [Idempotency], where a replay does
// not reach it.
func Window(attempts *window.Window, config WindowConfig) (func(http.Handler) http.Handler, error) {
	switch {
	case attempts == nil:
		return nil, errs.Invalid("the Window is nil")
	case config.Subject == nil:
		return nil, errs.Invalid("oncehttp.WindowConfig.Subject is nil")
	}
	logger := slog.Default
	if c := attempts.Client(); c != nil {
		logger = func() *slog.Logger { return c.Config().Logger }
	}
	admit := func(r *http.Request, subject string) *Problem {
		if problem := checkCaller(subject); problem != nil {
			return problem
		}
		decision, err := attempts.Allow(r.Context(), subject)
		switch {
		case config.FailOpen && adapter.FailOpen(r.Context(), attempts.Client(), err):
			return nil
		case err != nil:
			return failure(err)
		case decision.Allowed:
			return nil
		}
		problem := newProblem(ProblemTooSoon, nil)
		problem.RetryAfter = max(problem.RetryAfter, decision.RetryAfter)
		return problem
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodOptions {
				next.ServeHTTP(w, r)
				return
			}
			var subject string
			inherited := r.MultipartForm
			r, looked := peek(r, func(r *http.Request) { subject = config.Subject(r) })
			defer removeUploads(looked, inherited)
			defer removeUploads(r, inherited)
			if problem := admit(r, subject); problem != nil {
				config.WriteProblem.refuse(w, r, problem, logger())
				return
			}
			next.ServeHTTP(w, r)
		})
	}, nil
}
