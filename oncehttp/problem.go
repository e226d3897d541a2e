package oncehttp

import (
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

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/adapter"
)

// A ProblemType tells programs why a request was refused. The values never change.
type ProblemType string

// The problems that this package answers with, and the status of each.
const (
	ProblemKeyMissing     ProblemType = "urn:onceward:key-missing"     // 400
	ProblemKeyInvalid     ProblemType = "urn:onceward:key-invalid"     // 400
	ProblemTokenMissing   ProblemType = "urn:onceward:token-missing"   // 400
	ProblemBodyInvalid    ProblemType = "urn:onceward:body-invalid"    // 400
	ProblemCallerUnknown  ProblemType = "urn:onceward:caller-unknown"  // 403
	ProblemTokenInvalid   ProblemType = "urn:onceward:token-invalid"   // 403
	ProblemInProgress     ProblemType = "urn:onceward:in-progress"     // 409
	ProblemResponseLost   ProblemType = "urn:onceward:response-lost"   // 410
	ProblemBodyTooLarge   ProblemType = "urn:onceward:body-too-large"  // 413
	ProblemKeyReused      ProblemType = "urn:onceward:key-reused"      // 422
	ProblemTokenUsed      ProblemType = "urn:onceward:token-used"      // 422
	ProblemTooSoon        ProblemType = "urn:onceward:too-soon"        // 429
	ProblemUnknownOutcome ProblemType = "urn:onceward:unknown-outcome" // 500
	ProblemInternal       ProblemType = "urn:onceward:internal"        // 500
	ProblemUnavailable    ProblemType = "urn:onceward:unavailable"     // 503
)

// A Problem is an answer that the middleware gives in the handler's place, in the form of RFC 9457.
type Problem struct {
	Type   ProblemType `json:"type"`
	Title  string      `json:"title"`
	Status int         `json:"status"`
	Detail string      `json:"detail"`

	// RetryAfter is positive if the same request is worth sending again after that long.
	RetryAfter time.Duration `json:"-"`
	// Err is the cause, if there is one. It is for logs, and is not sent.
	Err error `json:"-"`
}

var problems = map[ProblemType]Problem{
	ProblemKeyMissing: {
		Status: http.StatusBadRequest, Title: "The request has no idempotency key",
		Detail: "Send a unique key with the request, and the same key with each retry.",
	},
	ProblemKeyInvalid: {Status: http.StatusBadRequest, Title: "The idempotency key is not valid"},
	ProblemTokenMissing: {
		Status: http.StatusBadRequest, Title: "The form has no token",
		Detail: "Load the form again, then send it.",
	},
	ProblemBodyInvalid: {Status: http.StatusBadRequest, Title: "The request's body is not valid"},
	ProblemCallerUnknown: {
		Status: http.StatusForbidden, Title: "The sender is not known",
		Detail: "The server cannot tell whose request this is. Sign in, or allow cookies, and try again.",
	},
	ProblemTokenInvalid: {
		Status: http.StatusForbidden, Title: "This form has expired",
		Detail: "Its token is too old, or was not issued to you. Load the form again.",
	},
	ProblemInProgress: {
		Status: http.StatusConflict, Title: "This request is still being processed", RetryAfter: time.Second,
		Detail: "Send it again in a moment, or refresh the page, to get the answer. It will not be carried out twice.",
	},
	ProblemResponseLost: {
		Status: http.StatusGone, Title: "This request was already processed",
		Detail: "Its answer could not be kept. It has not been carried out again.",
	},
	ProblemBodyTooLarge: {Status: http.StatusRequestEntityTooLarge, Title: "The request's body is too large"},
	ProblemKeyReused: {
		Status: http.StatusUnprocessableEntity, Title: "The idempotency key belongs to another request",
		Detail: "The key was first sent with another method, path, query or body. A new request needs a new key.",
	},
	ProblemTokenUsed: {
		Status: http.StatusUnprocessableEntity, Title: "This form was already sent",
		Detail: "What you sent the first time stands, and these changes were not applied. To send another, load the form again.",
	},
	ProblemTooSoon: {
		Status: http.StatusTooManyRequests, Title: "Too many requests", RetryAfter: time.Second,
		Detail: "Wait a little, then try again.",
	},
	ProblemUnknownOutcome: {
		Status: http.StatusInternalServerError, Title: "The outcome of this request is not known",
		Detail: "The first attempt broke off, and may have taken effect. Find out whether it did before you start a new one.",
	},
	ProblemInternal: {
		Status: http.StatusInternalServerError, Title: "The request could not be checked",
		Detail: "This attempt was not carried out.",
	},
	ProblemUnavailable: {
		Status: http.StatusServiceUnavailable, Title: "The service is unavailable", RetryAfter: time.Second,
		Detail: "This attempt was not carried out. Send it again in a moment, or refresh the page.",
	},
}

func newProblem(kind ProblemType, cause error) *Problem {
	p := problems[kind]
	p.Type, p.Err = kind, cause
	return &p
}

func (p *Problem) saying(detail string) *Problem {
	p.Detail = detail
	return p
}

// badInput is a problem whose cause is the client's own doing, and so is told to it.
func badInput(kind ProblemType, cause error) *Problem {
	return newProblem(kind, cause).saying(fmt.Sprintf("The request was refused: %v.", cause))
}

// failure is the problem for an error that is not the client's doing.
func failure(err error) *Problem {
	if errors.Is(err, onceward.ErrUnavailable) {
		return newProblem(ProblemUnavailable, err)
	}
	return newProblem(ProblemInternal, err)
}

// checkCaller refuses a name that cannot be a scope.
func checkCaller(name string) *Problem {
	if name == "" {
		return newProblem(ProblemCallerUnknown, nil)
	}
	if err := adapter.CheckCaller(name); err != nil {
		return badInput(ProblemCallerUnknown, err)
	}
	return nil
}

// A ProblemWriter answers a request with a problem. Retry-After and Cache-Control are already set.
type ProblemWriter func(w http.ResponseWriter, r *http.Request, p *Problem)

func (write ProblemWriter) refuse(w http.ResponseWriter, r *http.Request, p *Problem, log *slog.Logger) {
	if (p.Type == ProblemInternal || p.Type == ProblemUnavailable) && !errors.Is(p.Err, context.Canceled) {
		log.ErrorContext(r.Context(), "onceward: a request was refused because it could not be checked", "error", p.Err)
	}
	w.Header().Set("Cache-Control", "no-store")
	if p.RetryAfter > 0 {
		noteRefusal(r.Context(), p.Status) // or a guard further out would replay this passing refusal for a day
		seconds := (p.RetryAfter + time.Second - 1) / time.Second
		w.Header().Set("Retry-After", strconv.FormatInt(int64(seconds), 10))
	}
	if write == nil {
		write = WriteProblem
	}
	write(w, r, p)
}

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
