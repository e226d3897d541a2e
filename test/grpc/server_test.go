package oncegrpc_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncegrpc"
)

func TestDuplicatesAtTwoServersRunOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		servers := []*service{serve(t, setup{redis: d}), serve(t, setup{redis: d})}
		replies := make([]reply, 32)
		var wg sync.WaitGroup
		for i := range replies {
			wg.Go(func() { replies[i] = servers[i%2].pay(t.Context(), "k") })
		}
		wg.Wait()

		first := slices.IndexFunc(replies, func(r reply) bool { return !r.replayed() })
		for i, r := range replies {
			r.want(t, "receipt 1", i != first)
		}
		if runs := servers[0].runs.Load() + servers[1].runs.Load(); runs != 1 {
			t.Errorf("the handlers ran %d times", runs)
		}
	})
}

func TestKeyMayBeInMetadataOrRequestID(t *testing.T) {
	s := serve(t, setup{})
	withID := &message{RequestId: "k", ServingData: "42.00"}
	send(t.Context(), s, charge, withID).want(t, "receipt 1", false)
	send(t.Context(), s, charge, withID).want(t, "receipt 1", true)
	s.pay(t.Context(), "k").want(t, "receipt 1", true)
	send(oncegrpc.WithKey(t.Context(), "k"), s, charge, withID).want(t, "receipt 1", true)
	s.pay(t.Context(), "K").want(t, "receipt 2", false)
}

func TestCallersDoNotShareKeys(t *testing.T) {
	as := func(user string) context.Context { return metadata.AppendToOutgoingContext(t.Context(), "user", user) }
	s := serve(t, setup{})
	s.pay(as("ann"), "k").want(t, "receipt 1", false)
	s.pay(as("bob"), "k").want(t, "receipt 2", false)
	s.pay(as(""), "k").wantError(t, codes.Unauthenticated, oncegrpc.ReasonCallerUnknown)

	shared := serve(t, setup{config: oncegrpc.Config{Unscoped: true}})
	shared.pay(as("ann"), "k").want(t, "receipt 1", false)
	shared.pay(as("bob"), "k").want(t, "receipt 1", true)
}

func TestScopeErrorRefusesTheCall(t *testing.T) {
	failing := func(err error) *service {
		return serve(t, setup{config: oncegrpc.Config{Scope: func(context.Context) (string, error) { return "ann", err }}})
	}
	failing(status.Error(codes.PermissionDenied, "no")).pay(t.Context(), "k").wantError(t, codes.PermissionDenied, "")
	failing(errors.New("no session")).pay(t.Context(), "k").wantError(t, codes.Unauthenticated, oncegrpc.ReasonCallerUnknown)
}

func TestKeyReusedForAnotherRequestIsRefused(t *testing.T) {
	s := serve(t, setup{})
	s.pay(t.Context(), "k").want(t, "receipt 1", false)
	ctx := oncegrpc.WithKey(t.Context(), "k")
	send(ctx, s, charge, &message{ServingData: "43.00"}).wantError(t, codes.InvalidArgument, oncegrpc.ReasonKeyReused)
	send(ctx, s, refund, &message{ServingData: "42.00"}).wantError(t, codes.InvalidArgument, oncegrpc.ReasonKeyReused)
	s.wantRuns(t, 1)
}

func TestBadKeysAreRefused(t *testing.T) {
	s := serve(t, setup{})
	for _, r := range []reply{
		s.pay(t.Context(), ""),
		s.pay(t.Context(), strings.Repeat("k", 256)),
		send(t.Context(), s, charge, &message{RequestId: "a\x1bb"}),
		send(oncegrpc.WithKey(t.Context(), "a"), s, charge, &message{RequestId: "b"}),
		send(metadata.AppendToOutgoingContext(t.Context(), oncegrpc.KeyHeader, "a", oncegrpc.KeyHeader, "b"), s, charge, &message{}),
	} {
		r.wantError(t, codes.InvalidArgument, oncegrpc.ReasonKeyInvalid)
	}
	s.wantRuns(t, 0)
}

func TestEachMethodHasItsOwnSettings(t *testing.T) {
	s := serve(t, setup{config: oncegrpc.Config{
		Default: oncegrpc.Method{Required: true},
		Methods: map[string]oncegrpc.Method{refund: {Skip: true}},
	}})
	send(t.Context(), s, charge, &message{}).wantError(t, codes.InvalidArgument, oncegrpc.ReasonKeyMissing)
	send(t.Context(), s, refund, &message{RequestId: "k"}).want(t, "receipt 1", false)
	send(t.Context(), s, refund, &message{RequestId: "k"}).want(t, "receipt 2", false)

	optional := serve(t, setup{})
	send(t.Context(), optional, charge, &message{}).want(t, "receipt 1", false)
	send(t.Context(), optional, charge, &message{}).want(t, "receipt 2", false)
}

var declareList = sync.OnceValue(func() error {
	messageType := new(".google.rpc.RequestInfo")
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("test/payments.proto"), Package: new("test"), Dependency: []string{"google/rpc/error_details.proto"},
		Service: []*descriptorpb.ServiceDescriptorProto{{Name: new("Payments"), Method: []*descriptorpb.MethodDescriptorProto{{
			Name: new("List"), InputType: messageType, OutputType: messageType,
			Options: &descriptorpb.MethodOptions{IdempotencyLevel: descriptorpb.MethodOptions_NO_SIDE_EFFECTS.Enum()},
		}}}},
	}, protoregistry.GlobalFiles)
	if err != nil {
		return err
	}
	return protoregistry.GlobalFiles.RegisterFile(file)
})

func TestMethodWithNoSideEffectsPassesThrough(t *testing.T) {
	must.OK(t, declareList())
	s := serve(t, setup{})
	send(t.Context(), s, list, &message{RequestId: "k"}).want(t, "receipt 1", false)
	send(t.Context(), s, list, &message{RequestId: "k"}).want(t, "receipt 2", false)
}

func TestMetadataIsReplayedButNoCookie(t *testing.T) {
	s := serve(t, setup{handler: func(ctx context.Context, _ *message) (*message, error) {
		return &message{}, errors.Join(
			grpc.SetHeader(ctx, metadata.Pairs("location", "/orders/7", "set-cookie", "session=1")),
			grpc.SendHeader(ctx, metadata.Pairs("location", "/receipts/7")),
			grpc.SetTrailer(ctx, metadata.Pairs("proof-bin", "\xff\x00")))
	}})
	for i, cookies := range []int{1, 0} {
		r := s.pay(t.Context(), "k")
		r.want(t, "", i > 0)
		if !slices.Equal(r.header["location"], []string{"/orders/7", "/receipts/7"}) ||
			!slices.Equal(r.trailer["proof-bin"], []string{"\xff\x00"}) || len(r.header["set-cookie"]) != cookies {
			t.Errorf("call %d has header %q and trailer %q", i+1, r.header, r.trailer)
		}
	}
}

func TestClientThatHangsUpLeavesItsAnswerForTheRetry(t *testing.T) {
	g := newGate()
	s := serve(t, setup{handler: g.handle, config: oncegrpc.Config{
		Default: oncegrpc.Method{Options: []onceward.Option{onceward.WithWait(0)}},
	}})
	ctx, hangUp := context.WithCancel(t.Context())
	go func() { <-g.entered; hangUp() }()
	s.pay(ctx, "k").wantError(t, codes.Canceled, "")
	s.pay(t.Context(), "k").wantError(t, codes.Aborted, oncegrpc.ReasonInProgress)

	close(g.open)
	var r reply
	rig.Eventually(t, "the run ends", func() bool {
		r = s.pay(t.Context(), "k")
		return status.Code(r.err) != codes.Aborted
	})
	r.want(t, "paid", true)
	if len(r.header["receipt"]) != 1 {
		t.Errorf("the header that the handler set is missing from %q", r.header)
	}
	s.wantRuns(t, 1)
}

func TestRedisAwayIsUnavailableAndKeepsItsAddressPrivate(t *testing.T) {
	d := rig.Shared(t, rig.Miniredis)
	relay := d.Relay(t)
	s := serve(t, setup{redis: d, rdb: relay.Client(t)})
	relay.Refuse()
	r := s.pay(t.Context(), "k")
	r.wantError(t, codes.Unavailable, oncegrpc.ReasonUnavailable)
	if text := r.err.Error(); strings.Contains(text, "127.0.0.1") || strings.Contains(text, "Redis") {
		t.Errorf("the client was told %q", text)
	}
	relay.Restore()
	rig.Eventually(t, "Redis is back", func() bool { return s.pay(t.Context(), "k").err == nil })
	s.wantRuns(t, 1)
}

func TestResponseTooLargeToKeepIsNotMadeAgain(t *testing.T) {
	large := strings.Repeat("x", 3<<20+1)
	s := serve(t, setup{handler: func(context.Context, *message) (*message, error) { return &message{ServingData: large}, nil }})
	if r := s.pay(t.Context(), "k"); r.text != large {
		t.Errorf("the first caller got %d bytes, %v", len(r.text), r.err)
	}
	s.pay(t.Context(), "k").wantError(t, codes.AlreadyExists, oncegrpc.ReasonResponseLost)
	s.wantRuns(t, 1)
}

func TestBadConfigIsRefused(t *testing.T) {
	client := serve(t, setup{}).client
	with := func(m oncegrpc.Method) oncegrpc.Config { return oncegrpc.Config{Unscoped: true, Default: m} }
	reconcile := func(context.Context, proto.Message, onceward.UnknownRun) (proto.Message, error) {
		return &message{}, nil
	}
	for names, config := range map[string]oncegrpc.Config{
		"Scope":             {},
		"Unscoped":          {Scope: callerFromMetadata, Unscoped: true},
		"Service/Method":    {Unscoped: true, Methods: map[string]oncegrpc.Method{"Charge": {}}},
		"Skip and Required": with(oncegrpc.Method{Skip: true, Required: true}),
		"WithRetention":     with(oncegrpc.Method{Options: []onceward.Option{onceward.WithRetention(-time.Hour)}}),
		"may hold only":     with(oncegrpc.Method{Options: []onceward.Option{onceward.WithReplayFlag(new(bool))}}),
		"WithRerun":         with(oncegrpc.Method{Options: []onceward.Option{onceward.WithRerun()}, Reconcile: reconcile}),
	} {
		_, err := oncegrpc.UnaryServerInterceptor(client, config)
		if !errors.Is(err, onceward.ErrInvalidArgument) || !strings.Contains(err.Error(), names) {
			t.Errorf("got %v, want an error that names %s", err, names)
		}
	}
	if _, err := oncegrpc.UnaryServerInterceptor(nil, with(oncegrpc.Method{})); !errors.Is(err, onceward.ErrInvalidArgument) {
		t.Errorf("a nil Client gave %v", err)
	}
}

func TestRequestThatIsNoProtocolBufferIsRefused(t *testing.T) {
	intercept, err := oncegrpc.UnaryServerInterceptor(serve(t, setup{}).client, oncegrpc.Config{Unscoped: true})
	must.OK(t, err)
	ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs(oncegrpc.KeyHeader, "k"))
	_, err = intercept(ctx, "text", &grpc.UnaryServerInfo{FullMethod: charge}, func(context.Context, any) (any, error) {
		t.Error("the handler ran unprotected")
		return "", nil
	})
	reply{err: err}.wantError(t, codes.Internal, oncegrpc.ReasonInternal)
}

func TestOverlongCallerIsTheClientsFault(t *testing.T) {
	ctx := metadata.AppendToOutgoingContext(t.Context(), "user", strings.Repeat("a", 2000))
	serve(t, setup{}).pay(ctx, "k").wantError(t, codes.Unauthenticated, oncegrpc.ReasonCallerUnknown)
}

func TestOptionsCannotReplaceTheFingerprint(t *testing.T) {
	config := oncegrpc.Config{Unscoped: true, Default: oncegrpc.Method{Options: []onceward.Option{onceward.WithInput(1)}}}
	if _, err := oncegrpc.UnaryServerInterceptor(serve(t, setup{}).client, config); !errors.Is(err, onceward.ErrInvalidArgument) {
		t.Errorf("got %v", err)
	}
}

func TestInterceptorChainedTwiceRunsOnce(t *testing.T) {
	s := serve(t, setup{twice: true})
	s.pay(t.Context(), "k").want(t, "receipt 1", false)
	s.pay(t.Context(), "k").want(t, "receipt 1", true)
}
