package oncehttp

import (
	"cmp"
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
	own := exchangeFrom(ctx)
	if own == nil {
		return
	}
	earlier := own.mark.Load()
	for x := own; x != nil; x = x.outer {
		switch {
		case ctx.Value(partOf{x}) != nil && (mark == markNotDone || x.mark.Load() == markUnknown):
			return // one part cannot say that a batch did nothing, nor settle another part's doubt
		case x != own && mark == markNotDone:
			x.mark.CompareAndSwap(earlier, unmarked) // further out, it counts by way of noteUndone
		default:
			x.mark.Store(mark)
		}
	}
}

// exchangeOf returns the exchange of g that ctx is within, if there is one, and whether its request is marked not done.
func exchangeOf(ctx context.Context, g *guard) (x *exchange, notDone bool) {
	for x = exchangeFrom(ctx); x != nil; x = x.outer {
		notDone = x.mark.Load() == markNotDone || (notDone && ctx.Value(partOf{x}) == nil)
		if x.guard == g {
			return x, notDone
		}
	}
	return nil, false
}

// verdict is the mark that x's handler ended with. What was left undone further in counts only if x answers with the
// same status, since a part whose writer shares its batch's headers cannot otherwise be told from the batch.
func (x *exchange) verdict() int32 {
	mark := x.mark.Load()
	if mark == unmarked && x.undoneStatus.Load() == int64(cmp.Or(x.recorder.status, http.StatusOK)) {
		return markNotDone
	}
	return mark
}

// noteUndone tells x, and the exchanges further out that serve the same request, of an answer that changed nothing.
func (x *exchange) noteUndone(ctx context.Context, status int) {
	for ; x != nil && ctx.Value(partOf{x}) == nil; x = x.outer {
		x.undoneStatus.Store(int64(status))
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
