package oncehttp

import (
	"errors"
	"net/http"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/adapter"
	"github.com/onceward/onceward/token"
)

// A middleware is the middleware for keys or for tokens. Both are the request's ID here.
type middleware struct {
	Config
	client *onceward.Client

	header                   string                                             // carries the ID
	fromBody                 func(r *http.Request, body []byte) (string, error) // finds it if the header did not
	missing, invalid, reused ProblemType

	key  func(caller, id string) (onceward.Key, error)
	kind onceward.Kind // of its records
}

func (m *middleware) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if nested := nest(w, r); nested != r {
			r = nested
			defer removeUploads(r, r.MultipartForm)
		}
		if isSafe(r.Method) {
			next.ServeHTTP(w, r)
			return
		}
		x := &exchange{middleware: m, next: next, request: r}
		x.recorder = recorder{client: w, limit: m.MaxResponseBytes}
		problem := m.identify(x)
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
			m.refuse(w, r, problem)
		}
	})
}

func (m *middleware) refuse(w http.ResponseWriter, r *http.Request, p *Problem) {
	m.WriteProblem.refuse(w, r, p, m.client.Config().Logger)
}

// identify fills in which action the request is, and leaves the ID empty if it may go unprotected.
func (m *middleware) identify(x *exchange) *Problem {
	if problem := m.findID(x); problem != nil {
		return problem
	}
	if x.id == "" {
		if m.Required {
			return newProblem(m.missing, nil)
		}
		return nil
	}
	if !m.Unscoped {
		x.caller = m.Scope(x.request)
		if problem := checkCaller(x.caller); problem != nil {
			return problem
		}
	}
	var err error
	if x.key, err = m.key(x.caller, x.id); err != nil {
		return m.problemFor(err)
	}
	if problem := x.readBody(); problem != nil {
		return problem
	}
	x.firstKey = x.key
	x.fingerprint, x.format1, err = m.fingerprints(x.request, x.body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return bodyTooLarge(tooLarge.Limit)
	} else if err != nil {
		return badInput(ProblemBodyInvalid, err)
	}
	return nil
}

// findID reads the body only if it has to, so that a request without a key is neither held in memory nor limited.
func (m *middleware) findID(x *exchange) *Problem {
	var err error
	find := m.Key
	if find == nil {
		x.id, err = headerKey(x.request.Header[m.header])
		find = m.fromBody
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
		return badInput(m.invalid, err)
	}
	return nil
}

// problemFor says why the handler did not run.
func (m *middleware) problemFor(err error) *Problem {
	switch final := onceward.AsFinal(err); {
	case final != nil:
		return newProblem(ProblemRefused, err).saying(final.Error())
	case errors.Is(err, onceward.ErrUnknownOutcome), errors.Is(err, errInDoubt):
		problem := newProblem(ProblemUnknownOutcome, err)
		if m.Reconcile != nil {
			problem.RetryAfter = m.client.Config().SettleDelay
		}
		return problem
	case errors.Is(err, onceward.ErrInProgress):
		return newProblem(ProblemInProgress, err)
	case errors.Is(err, onceward.ErrMismatch), errors.Is(err, token.ErrUsed):
		return newProblem(m.reused, err)
	case errors.Is(err, token.ErrInvalid):
		return newProblem(ProblemTokenInvalid, err)
	case errors.Is(err, onceward.ErrResultLost):
		return newProblem(ProblemResponseLost, err)
	}
	return failure(err)
}
