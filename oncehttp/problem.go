package oncehttp

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/adapter"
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
	ProblemRefused        ProblemType = "urn:onceward:refused"         // 422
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
	ProblemRefused: {
		Status: http.StatusUnprocessableEntity, Title: "This request was refused",
		Detail: "It has not been carried out, and will not be.",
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
