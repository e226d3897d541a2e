package oncehttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/onceward/onceward"
)

var (
	errReleased = errors.New("oncehttp: the handler did nothing")
	errInDoubt  = errors.New("oncehttp: the handler's outcome is unknown")
)

// An exchange is one request on its way through a guard.
type exchange struct {
	guard   *guard
	next    http.Handler
	request *http.Request
	outer   *exchange // of a guard further out

	caller, id  string
	key         onceward.Key
	body        []byte
	bodyRead    bool
	fingerprint []byte

	recorder recorder
	answered bool         // the handler ran, and the recorder has its response
	mark     atomic.Int32 // set from any of the handler's goroutines
	issued   issuedTokens

	undoneStatus atomic.Int64 // of an answer from further in that changed nothing
}

func (x *exchange) readBody() (problem *Problem) {
	if !x.bodyRead {
		x.bodyRead = true
		if x.body, problem = readBody(x.recorder.client, x.request, x.guard.MaxRequestBytes); problem == nil {
			x.request = x.requestWith(x.request.Context()) // the hooks may parse it
		}
	}
	return problem
}

// requestWith returns a copy of the request whose body has not been read.
func (x *exchange) requestWith(ctx context.Context) *http.Request {
	r := x.request.WithContext(ctx)
	r.Body = replayBody(x.body)
	return r
}

func (x *exchange) passThrough() {
	if x.bodyRead {
		x.callNext(x.request.Context(), x.recorder.client)
	} else {
		x.next.ServeHTTP(x.recorder.client, x.request)
	}
}

func (x *exchange) callNext(ctx context.Context, w http.ResponseWriter) {
	r := x.requestWith(ctx)
	defer removeUploads(r, r.MultipartForm)
	x.next.ServeHTTP(w, r)
}

// serve runs the handler or replays its response, or else returns why it could do neither.
func (x *exchange) serve() *Problem {
	options := append(make([]onceward.Option, 0, len(x.guard.Options)+2), x.guard.Options...)
	options = append(options, onceward.WithInput(x.fingerprint))
	if x.guard.Reconcile != nil {
		options = append(options, onceward.WithReconcile(x.reconcile))
	}
	stored, err := x.guard.do(x.request.Context(), x, options)
	switch {
	case x.answered:
		x.recorder.deliver()
	case err != nil:
		return x.guard.problemFor(err)
	case stored.lost:
		detail := fmt.Sprintf("Its answer had status %d, and could not be kept. It has not been carried out again.", stored.status)
		return newProblem(ProblemResponseLost, onceward.ErrResultLost).saying(detail)
	default:
		stored.replay(x.recorder.client, x.request)
	}
	return nil
}

// run is the function that happens once.
func (x *exchange) run(ctx context.Context) (*response, error) {
	rec := &x.recorder
	defer func() { rec.detached = true }()
	x.mark.Store(unmarked) // a reconcile hook's were about an earlier run
	x.undoneStatus.Store(0)
	x.callNext(context.WithValue(ctx, exchangeKey{}, x), rec)

	mark, silent := x.verdict(), rec.status == 0
	if silent && (mark == markUnknown || (mark == unmarked && ctx.Err() != nil)) {
		// A handler that gave up in silence must not be taken to have said 200.
		return nil, errors.Join(onceward.ErrUnknownOutcome, context.Cause(ctx))
	}
	x.answered = true
	resp := rec.complete()
	if mark == markNotDone {
		x.outer.noteUndone(ctx, resp.status)
	}
	switch {
	case mark == markUnknown || (silent && mark != markNotDone && answersElsewhere(rec.client)):
		return nil, errInDoubt
	case mark == markNotDone || (mark == unmarked && x.guard.NotDone(resp.status)):
		if silent || x.issued.takeBack(rec, x.id) {
			return nil, onceward.NotDone(errReleased)
		}
	}
	return resp, nil
}

func (x *exchange) reconcile(ctx context.Context, run onceward.UnknownRun) (*response, error) {
	r := x.requestWith(context.WithValue(ctx, exchangeKey{}, x))
	defer removeUploads(r, r.MultipartForm)
	found, err := x.guard.Reconcile(r, run)
	if err != nil {
		return nil, err
	}
	status := cmp.Or(found.Status, http.StatusOK)
	if status < 200 || status > 999 {
		return nil, fmt.Errorf("oncehttp: Config.Reconcile returned status %d", status)
	}
	return &response{status: status, headers: editsBetween(nil, found.Header), body: found.Body}, nil
}

// holds reports whether x, or an exchange further out, is running under key.
func (x *exchange) holds(key onceward.Key) bool {
	return x != nil && (x.key == key || x.outer.holds(key))
}
