package oncegrpc_test

import (
	"context"
	"io"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncegrpc"
)

func TestFinalErrorHasItsServiceForADomain(t *testing.T) {
	s := serve(t, setup{handler: failWith(onceward.Final("declined", nil))})
	for range 2 {
		info := status.Convert(s.pay(t.Context(), "k").err).Details()[0].(*errdetails.ErrorInfo)
		if info.GetDomain() != "test.Payments" || info.GetReason() != "declined" {
			t.Errorf("got %v", info)
		}
	}
}

func TestRefusalTellsGRPCsOwnRetriesWhatToDo(t *testing.T) {
	s := serve(t, setup{handler: failWith(io.EOF)})
	want := func(millis string) {
		t.Helper()
		if got := s.pay(t.Context(), "k").trailer.Get("grpc-retry-pushback-ms"); strings.Join(got, ",") != millis {
			t.Errorf("the pushback is %q, want %q", got, millis)
		}
	}
	want("") // the handler's own error
	want("-1")
	must.OK(t, s.client.Close())
	want("1000")
}

func TestInnerServersReasonIsNotPassedOn(t *testing.T) {
	inner := serve(t, setup{})
	must.OK(t, inner.client.Close())
	s := serve(t, setup{handler: func(ctx context.Context, _ *message) (*message, error) { return nil, inner.pay(ctx, "k").err }})
	s.pay(t.Context(), "k").wantError(t, codes.Unavailable, "")
	s.pay(t.Context(), "k").wantError(t, codes.Unknown, oncegrpc.ReasonUnknownOutcome)
}

func TestMethodThatFailsOpenRunsWhileRedisIsAway(t *testing.T) {
	d := rig.Shared(t, rig.Miniredis)
	s := serve(t, setup{redis: d, config: oncegrpc.Config{Methods: map[string]oncegrpc.Method{charge: {FailOpen: true}}}})
	d.Mini.SetError("ERR it is broken")
	defer d.Mini.SetError("")
	s.pay(t.Context(), "k").want(t, "receipt 1", false)
	send(oncegrpc.WithKey(t.Context(), "k"), s, refund, &message{}).wantError(t, codes.Unavailable, oncegrpc.ReasonUnavailable)
}
