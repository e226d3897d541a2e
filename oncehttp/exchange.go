package oncehttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/adapter"
	"github.com/onceward/onceward/internal/input"
)

var (
	errReleased = errors.New("oncehttp: the handler did nothing")
	errInDoubt  = errors.New("oncehttp: the handler's outcome is unknown")
)

// An exchange is one request on its way through a middleware.
type exchange struct {
	middleware *middleware
	next       http.Handler
	request    *http.Request

	caller, id  string
	key         onceward.Key
	firstKey    onceward.Key // key, before any redirect was followed
	body        []byte
	bodyRead    bool
	fingerprint []byte
	format1     []byte // the fingerprint that the first releases stored, if it may differ

	recorder recorder
	answered bool // the handler ran, and the recorder has its response
	issued   issuedTokens
}

func (x *exchange) readBody() (problem *Problem) {
	if !x.bodyRead {
		x.bodyRead = true
		if x.body, problem = readBody(x.recorder.client, x.request, x.middleware.MaxRequestBytes); problem == nil {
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
	if w == &x.recorder {
		offerGzipOnly(r)
	}
	x.next.ServeHTTP(w, r)
}

// serve runs the handler or replays its response, or else returns why it could do neither.
func (x *exchange) serve() *Problem {
	options := append(make([]onceward.Option, 0, len(x.middleware.Options)+3), onceward.WithNote(route(x.request)))
	options = append(append(options, x.middleware.Options...), onceward.WithInput(x.fingerprint))
	if x.middleware.Reconcile != nil {
		options = append(options, onceward.WithReconcile(x.reconcile))
	}
	ctx := x.request.Context()
	if x.format1 != nil {
		ctx = input.WithFormer(ctx, x.fingerprint, x.format1)
	}
	stored, err := onceward.Do(ctx, x.middleware.client, x.firstRecord(), x.run, options...)
	if errors.Is(err, onceward.ErrMismatch) {
		stored, err = x.followRedirects(ctx, options)
	} else if x.middleware.FailOpen && adapter.FailOpen(ctx, x.middleware.client, err) {
		x.passThrough()
		return nil
	}
	switch {
	case x.answered:
		x.recorder.deliver()
	case err != nil:
		return x.middleware.problemFor(err)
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
	ctx, marks := x.withMarks(ctx)
	x.callNext(ctx, rec)

	mark, silent := marks.verdict(cmp.Or(rec.status, http.StatusOK)), rec.status == 0
	if silent && (mark == markUnknown || (mark == unmarked && ctx.Err() != nil)) {
		// A handler that gave up in silence must not be taken to have said 200.
		return nil, errors.Join(errInDoubt, context.Cause(ctx))
	}
	x.answered = true
	resp := rec.complete()
	if mark == markNotDone {
		marks.outer.noteUndone(resp.status)
	}
	switch {
	case mark == markUnknown || (silent && mark != markNotDone && answersElsewhere(rec.client, x.request)):
		return nil, fmt.Errorf("%w; it answered %d", errInDoubt, resp.status)
	case mark == markNotDone || (mark == unmarked && x.middleware.NotDone(resp.status)):
		if silent || x.issued.takeBack(rec, x.id) {
			return nil, onceward.NotDone(errReleased)
		}
	}
	resp.noteOrigin(x.request)
	return resp, nil
}

func (x *exchange) withMarks(ctx context.Context) (context.Context, *marks) {
	m := &marks{outer: marksFrom(ctx), exchange: x}
	return context.WithValue(ctx, marksKey{}, m), m
}

func (x *exchange) reconcile(ctx context.Context, run onceward.UnknownRun) (*response, error) {
	ctx, _ = x.withMarks(ctx) // the hook answers by what it returns
	r := x.requestWith(ctx)
	defer removeUploads(r, r.MultipartForm)
	found, err := x.middleware.Reconcile(r, run)
	if err != nil {
		return nil, err
	}
	return found.stored()
}

// route is the method and the pattern of r, or its path if no ServeMux has matched it yet.
func route(r *http.Request) string {
	if strings.Contains(r.Pattern, " ") {
		return r.Pattern
	} else if r.Pattern != "" && !strings.HasSuffix(r.Pattern, "/") {
		return r.Method + " " + r.Pattern
	}
	return r.Method + " " + r.URL.Path
}

// firstRecord names the record of the request, before any redirect was followed.
func (x *exchange) firstRecord() onceward.Key {
	return onceward.Key{Scope: x.firstKey.Scope, ID: x.firstKey.ID, Kind: x.middleware.kind}
}
