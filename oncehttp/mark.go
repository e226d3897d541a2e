package oncehttp

import (
	"context"
	"net/http"
	"sync"
)

// A mark is what a handler has said of its outcome. Of several, the largest counts.
type mark int

const (
	unmarked mark = iota
	markNotDone
	markDone
	markUnknown
)

// MarkDone has the response stored whatever its status. Like the other marks, it takes the request's context, counts
// until the handler returns or makes another mark, and does nothing in a request that is not protected.
func MarkDone(ctx context.Context) { marksFrom(ctx).set(markDone) }

// MarkNotDone says that nothing has happened, whatever the status, so that a retry runs the handler again.
func MarkNotDone(ctx context.Context) { marksFrom(ctx).set(markNotDone) }

// MarkUnknown says that the effect may or may not have happened, as after a timeout of a card processor. The
// response is not stored, and a retry gets [ProblemUnknownOutcome] until that is settled. If the handler writes
// nothing, so does this request.
func MarkUnknown(ctx context.Context) { marksFrom(ctx).set(markUnknown) }

// Part returns a copy of r for one part of a batch, which the batch's handler passes to another handler. That a part
// did nothing, by [MarkNotDone] or by a refusal, never releases the batch. Its [MarkDone] and [MarkUnknown] count for both.
func Part(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), marksKey{}, &marks{outer: marksFrom(r.Context())}))
}

// marks are those of one run of a handler, or of one part of a batch. Any goroutine may set them at any time.
type marks struct {
	outer    *marks
	exchange *exchange // nil for a part

	mu     sync.Mutex
	own    mark
	inner  map[*marks]mark // those made further in since own, if they say that something may have happened
	undone int             // the status of an answer from further in that changed nothing
}

type marksKey struct{}

func marksFrom(ctx context.Context) *marks {
	m, _ := ctx.Value(marksKey{}).(*marks)
	return m
}

func (m *marks) set(to mark) {
	for at := m; at != nil; at = at.outer {
		at.mu.Lock()
		switch {
		case at == m:
			at.own, at.inner = to, nil
		case to == markNotDone:
			delete(at.inner, m)
		case at.inner == nil:
			at.inner = map[*marks]mark{m: to}
		default:
			at.inner[m] = to
		}
		at.mu.Unlock()
	}
}

// noteUndone tells the middleware of one request, from m outwards, that an answer with this status changed nothing.
func (m *marks) noteUndone(status int) {
	for ; m != nil && m.exchange != nil; m = m.outer {
		m.mu.Lock()
		m.undone = status
		m.mu.Unlock()
	}
}

// verdict is the mark that counts for a handler that answers with status.
func (m *marks) verdict(status int) mark {
	m.mu.Lock()
	defer m.mu.Unlock()
	verdict := m.own
	for _, inner := range m.inner {
		verdict = max(verdict, inner)
	}
	if m.undone == status {
		verdict = max(verdict, markNotDone)
	}
	return verdict
}

// nest returns r as a [Part], unless it is the very request that a middleware further out serves. It is that if w still
// leads to that middleware's response, which has not begun: middleware may wrap a writer, but it passes on the headers.
func nest(w http.ResponseWriter, r *http.Request) *http.Request {
	if m := marksFrom(r.Context()); m == nil || m.exchange == nil || m.exchange.recorder.awaits(w.Header()) {
		return r
	}
	return Part(r)
}
