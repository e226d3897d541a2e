package oncehttp

import (
	"context"
	"net/http"
	"reflect"
)

// What a handler has said of its outcome.
const (
	unmarked int32 = iota
	markDone
	markNotDone
	markUnknown
)

// MarkDone has the response stored whatever its status. Like the other marks, it takes the request's context, counts
// until the handler returns or makes another mark, and does nothing in a request that is not protected.
func MarkDone(ctx context.Context) { setMark(ctx, markDone) }

// MarkNotDone says that nothing has happened, whatever the status, so that a retry runs the handler again.
func MarkNotDone(ctx context.Context) { setMark(ctx, markNotDone) }

// MarkUnknown says that the effect may or may not have happened, as after a timeout of a card processor. The
// response is not stored, and a retry gets [ProblemUnknownOutcome] until that is settled. If the handler writes
// nothing, so does this request.
func MarkUnknown(ctx context.Context) { setMark(ctx, markUnknown) }

func setMark(ctx context.Context, mark int32) {
	for x := exchangeFrom(ctx); x != nil; x = x.outer {
		// One part cannot say that a batch did nothing, nor settle another part's doubt.
		if ctx.Value(partOf{x}) != nil && (mark == markNotDone || x.mark.Load() == markUnknown) {
			return
		}
		x.mark.Store(mark)
	}
}

// noteRefusal releases the key of an unmarked request that is about to be refused, on w, for a passing reason. It is
// not so for a batch, whose other parts may have taken effect.
func noteRefusal(ctx context.Context, w http.ResponseWriter) {
	x := exchangeFrom(ctx)
	if x == nil || x.isPart(w) {
		return
	}
	for ; x != nil && ctx.Value(partOf{x}) == nil; x = x.outer {
		x.refused.Store(true)
	}
}

// partOf is a context key, present in the requests that an exchange's handler dispatches as parts of its work.
type partOf struct{ batch *exchange }

// isPart reports whether a request within x, to be answered on w, is another than x's own.
// Middleware may wrap the writer in any way, but it passes on the header map, which a part's own writer does not.
func (x *exchange) isPart(w http.ResponseWriter) bool {
	return identityOf(w.Header()) != x.recorder.headerIdentity.Load() || x.recorder.status != 0
}

func identityOf(header http.Header) uintptr { return reflect.ValueOf(header).Pointer() }
