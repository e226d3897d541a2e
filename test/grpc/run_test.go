package oncegrpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncegrpc"
)

func failWith(err error) handler {
	return func(context.Context, *message) (*message, error) { return nil, err }
}

func detailed(t *testing.T, code codes.Code, info *errdetails.ErrorInfo) error {
	t.Helper()
	s, err := status.New(code, "refused").WithDetails(info)
	must.OK(t, err)
	return s.Err()
}

func TestRefusalIsReplayedExactly(t *testing.T) {
	for name, err := range map[string]error{
		"with details": detailed(t, codes.FailedPrecondition, &errdetails.ErrorInfo{Reason: "CARD_DECLINED"}),
		"wrapped":      fmt.Errorf("charging: %w", status.Error(codes.NotFound, "no such card")),
		"passed on":    status.Error(codes.InvalidArgument, "from a service that was called after the charge"),
		"not text":     status.Error(codes.NotFound, "no card \xff\xfe"),
		"final":        onceward.Final("declined", errors.New("no funds")),
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, setup{handler: failWith(err)})
			first, retry := s.pay(t.Context(), "k"), s.pay(t.Context(), "k")
			if status.Code(first.err) == codes.Unknown || !retry.replayed() ||
				!proto.Equal(status.Convert(first.err).Proto(), status.Convert(retry.err).Proto()) {
				t.Errorf("first %v, then %v (replayed %t)", first.err, retry.err, retry.replayed())
			}
			s.wantRuns(t, 1)
		})
	}
}

func TestErrorInDoubtIsNeverRunAgain(t *testing.T) {
	for name, err := range map[string]error{
		"bare":        io.EOF,
		"unavailable": status.Error(codes.Unavailable, "the processor hung up"),
		"deadline":    status.Error(codes.DeadlineExceeded, "the processor is slow"),
		"joined":      errors.Join(status.Error(codes.NotFound, "no address"), io.EOF),
		"running elsewhere": detailed(t, codes.Aborted,
			&errdetails.ErrorInfo{Domain: oncegrpc.Domain, Reason: string(oncegrpc.ReasonInProgress)}),
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, setup{handler: failWith(err)})
			s.pay(t.Context(), "k").wantError(t, status.Code(err), "")
			s.pay(t.Context(), "k").wantError(t, codes.Unknown, oncegrpc.ReasonUnknownOutcome)
			s.wantRuns(t, 1)
		})
	}
}

func TestNotDoneFreesTheKeyForACorrectedRequest(t *testing.T) {
	s := serve(t, setup{handler: func(_ context.Context, request *message) (*message, error) {
		if request.GetServingData() == "" {
			return nil, onceward.NotDone(status.Error(codes.InvalidArgument, "no amount"))
		}
		return &message{ServingData: "paid"}, nil
	}})
	refused := send(t.Context(), s, charge, &message{RequestId: "k"})
	refused.wantError(t, codes.InvalidArgument, "")
	if got := status.Convert(refused.err).Message(); got != "no amount" {
		t.Errorf("the message is %q", got)
	}
	s.pay(t.Context(), "k").want(t, "paid", false)
}

func TestReconcileSettlesAnUnknownOutcome(t *testing.T) {
	charged := make(chan onceward.Key, 1)
	verdicts := make(chan error, 3)
	s := serve(t, setup{
		core: onceward.Config{SettleDelay: time.Millisecond},
		handler: func(ctx context.Context, _ *message) (*message, error) {
			key, _ := oncegrpc.KeyFrom(ctx)
			charged <- key
			return nil, io.EOF
		},
		config: oncegrpc.Config{Default: oncegrpc.Method{
			Reconcile: func(_ context.Context, request proto.Message, run onceward.UnknownRun) (proto.Message, error) {
				if want := (onceward.Key{Scope: "grpc:ann", ID: "k"}); run.Key != want {
					t.Errorf("the hook was asked about %v, want %v", run.Key, want)
				}
				return request, <-verdicts
			},
		}},
	})
	s.pay(t.Context(), "k").wantError(t, codes.Unknown, "")
	if key := <-charged; key.ID != "k" {
		t.Errorf("the handler was told the key %v", key)
	}

	// The client interceptor comes back when the server asks it to.
	verdicts <- errors.New("the processor is down")
	verdicts <- nil
	send(t.Context(), retrying(t, s.addr, oncegrpc.ClientConfig{}), charge, &message{RequestId: "k", ServingData: "42.00"}).
		want(t, "42.00", true)
	s.pay(t.Context(), "k").want(t, "42.00", true)
	s.wantRuns(t, 1)
}

func TestOperatorsResolutionReachesTheClient(t *testing.T) {
	s := serve(t, setup{handler: failWith(io.EOF)})
	resolve := func(id string, resolution onceward.Resolution) reply {
		s.pay(t.Context(), id).wantError(t, codes.Unknown, "")
		must.OK(t, s.client.Resolve(t.Context(), oncegrpc.KeyFor("ann", id), resolution))
		return s.pay(t.Context(), id)
	}
	resolve("a", onceward.Failed("declined", "no funds")).wantError(t, codes.FailedPrecondition, "")
	resolve("b", onceward.HappenedWithoutResult()).wantError(t, codes.AlreadyExists, oncegrpc.ReasonResponseLost)
	resolve("c", onceward.Happened(struct{}{})).wantError(t, codes.AlreadyExists, oncegrpc.ReasonResponseLost)
	s.wantRuns(t, 3)
}

// The samples were stored by the first release, for pay with the key "k".
func TestStoredAnswersStillReplay(t *testing.T) {
	const head = "ow1d" + "attempt-0001" + "\x97\x84\x0b\x72\x2f\xc1\x9b\x94\x1a\x0c\xd4\x22\x52\xce\xc9\x76" + "v"
	replay := func(stored string) reply {
		d := rig.Shared(t, rig.Miniredis)
		must.OK(t, d.Admin(t).Set(t.Context(), d.Prefix+"run:8:grpc:ann:k", head+stored, time.Hour).Err())
		return serve(t, setup{redis: d}).pay(t.Context(), "k")
	}

	r := replay(`{"v":1,"type":"google.rpc.RequestInfo","response":"EgRwYWlk","header":{"a":["MQ=="]},"trailer":{"b":["Mg=="]}}`)
	r.want(t, "paid", true)
	if got := fmt.Sprint(r.header["a"], r.trailer["b"]); got != "[1] [2]" {
		t.Errorf("the metadata is %s", got)
	}
	replay(`{"v":1,"type":"since.Renamed","response":"EgRwYWlk"}`).want(t, "paid", true)
	replay(`{"v":1,"status":"CAUSAm5v"}`).wantError(t, codes.NotFound, "")
	replay(`{"v":2,"response":"EgRwYWlk"}`).wantError(t, codes.AlreadyExists, oncegrpc.ReasonResponseLost)
}
