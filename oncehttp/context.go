package oncehttp

import (
	"context"
	"slices"

	"github.com/onceward/onceward"
)

type exchangeKey struct{}

// What a handler has said of its outcome.
const (
	unmarked int32 = iota
	markDone
	markNotDone
	markUnknown
)

// KeyFrom returns the key under which a request's handler is running, if it is protected. Store it with the effect,
// and [Config.Reconcile] has something to look for. The key of a token does not give the token away.
func KeyFrom(ctx context.Context) (onceward.Key, bool) {
	if x := exchangeFrom(ctx); x != nil {
		return x.key, true
	}
	return onceward.Key{}, false
}

// FingerprintFrom returns the fingerprint of a protected request, for [onceward.WithInput], and otherwise nil.
func FingerprintFrom(ctx context.Context) []byte {
	if x := exchangeFrom(ctx); x != nil {
		return slices.Clone(x.fingerprint)
	}
	return nil
}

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
		x.mark.Store(mark)
	}
}

// noteRefusal is weaker than a mark, since the refused request may be one part of a batch whose other parts took
// effect. It releases a key only if the unmarked handler answers with the same status.
func noteRefusal(ctx context.Context, status int) {
	for x := exchangeFrom(ctx); x != nil; x = x.outer {
		x.refusal.Store(int64(status))
	}
}

func exchangeFrom(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}
