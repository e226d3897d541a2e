package oncehttp

import (
	"context"
	"errors"
	"net/http"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/adapter"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/token"
)

// A guard is the middleware for keys or for tokens. Both are the request's ID here.
type guard struct {
	Config
	settings engine.Settings // the Client's

	header                   string                                             // carries the ID
	fromBody                 func(r *http.Request, body []byte) (string, error) // finds it if the header did not
	missing, invalid, reused ProblemType

	key func(caller, id string) (onceward.Key, error)
	do  func(context.Context, *exchange, []onceward.Option) (*response, error)

	status func(context.Context, onceward.Key) (onceward.Status, error) // of what do has stored
	client *onceward.Client                                             // keeps the requests that follow a redirect
}

func (g *guard) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if nested := nest(w, r); nested != r {
			r = nested
			defer removeUploads(r, r.MultipartForm)
		}
		if isSafe(r.Method) {
			next.ServeHTTP(w, r)
			return
		}
		x := &exchange{guard: g, next: next, request: r}
		x.recorder = recorder{client: w, limit: g.MaxResponseBytes}
		problem := g.identify(x)
		if x.request != r {
			defer removeUploads(x.request, r.MultipartForm)
		}
		switch {
		case problem != nil:
		case x.id == "" || isRunning(r.Context(), x.key): // mounted twice, it would otherwise wait for itself
			x.passThrough()
		default:
			problem = x.serve()
		}
		if problem != nil {
			g.refuse(w, r, problem)
		}
	})
}

func (g *guard) refuse(w http.ResponseWriter, r *http.Request, p *Problem) {
	g.WriteProblem.refuse(w, r, p, g.settings.Logger)
}

// identify fills in which action the request is, and leaves the ID empty if it may go unprotected.
func (g *guard) identify(x *exchange) *Problem {
	if problem := g.findID(x); problem != nil {
		return problem
	}
	if x.id == "" {
		if g.Required {
			return newProblem(g.missing, nil)
		}
		return nil
	}
	if !g.Unscoped {
		x.caller = g.Scope(x.request)
		if problem := checkCaller(x.caller); problem != nil {
			return problem
		}
	}
	var err error
	if x.key, err = g.key(x.caller, x.id); err != nil {
		return g.problemFor(err)
	}
	if problem := x.readBody(); problem != nil {
		return problem
	}
	x.firstKey = x.key
	x.fingerprint, x.format1, err = g.fingerprints(x.request, x.body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return bodyTooLarge(tooLarge.Limit)
	} else if err != nil {
		return badInput(ProblemBodyInvalid, err)
	}
	return nil
}

// findID reads the body only if it has to, so that a request without a key is neither held in memory nor limited.
func (g *guard) findID(x *exchange) *Problem {
	var err error
	find := g.Key
	if find == nil {
		x.id, err = headerKey(x.request.Header[g.header])
		find = g.fromBody
	}
	if x.id == "" && err == nil && find != nil {
		if problem := x.readBody(); problem != nil {
			return problem
		}
		if x.id, err = find(x.request, x.body); x.id != "" && err == nil {
			err = adapter.CheckKey(x.id)
		}
	}
	if err != nil {
		return badInput(g.invalid, err)
	}
	return nil
}

// problemFor says why the handler did not run.
func (g *guard) problemFor(err error) *Problem {
	_, resolvedAsRefused := errors.AsType[*onceward.FinalError](err)
	switch {
	case errors.Is(err, onceward.ErrUnknownOutcome), errors.Is(err, errInDoubt):
		problem := newProblem(ProblemUnknownOutcome, err)
		if g.Reconcile != nil {
			problem.RetryAfter = adapter.ReconcileAfter(g.settings)
		}
		return problem
	case errors.Is(err, onceward.ErrInProgress):
		return newProblem(ProblemInProgress, err)
	case errors.Is(err, onceward.ErrMismatch), errors.Is(err, token.ErrUsed):
		return newProblem(g.reused, err)
	case errors.Is(err, token.ErrInvalid):
		return newProblem(ProblemTokenInvalid, err)
	case errors.Is(err, onceward.ErrResultLost), resolvedAsRefused:
		return newProblem(ProblemResponseLost, err)
	}
	return failure(err)
}
