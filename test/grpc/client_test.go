package oncegrpc_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncegrpc"
)

func retrying(t *testing.T, addr string, config oncegrpc.ClientConfig) *grpc.ClientConn {
	t.Helper()
	return dial(t, addr, grpc.WithUnaryInterceptor(oncegrpc.UnaryClientInterceptor(config)))
}

func TestLostResponseIsFetchedAgainUnderTheSameKey(t *testing.T) {
	var proxy atomic.Pointer[rig.Proxy]
	s := serve(t, setup{redis: rig.Shared(t, rig.Single), handler: func(context.Context, *message) (*message, error) {
		proxy.Load().Cut()
		return &message{ServingData: "paid"}, nil
	}})
	proxy.Store(rig.NewProxy(t, s.addr))
	conn := retrying(t, proxy.Load().Addr, oncegrpc.ClientConfig{})

	send(t.Context(), conn, charge, &message{}).want(t, "paid", true)
	s.wantRuns(t, 1)
}

func TestEachCallGetsAKeyOfItsOwn(t *testing.T) {
	s := serve(t, setup{config: oncegrpc.Config{Default: oncegrpc.Method{Required: true}}})
	conn := retrying(t, s.addr, oncegrpc.ClientConfig{})
	send(t.Context(), conn, charge, &message{}).want(t, "receipt 1", false)
	send(t.Context(), conn, charge, &message{}).want(t, "receipt 2", false)

	send(t.Context(), conn, charge, &message{RequestId: "mine"}).want(t, "receipt 3", false)
	send(oncegrpc.WithKey(t.Context(), "mine"), conn, charge, &message{}).want(t, "receipt 3", true)
	send(oncegrpc.WithKey(t.Context(), ""), conn, charge, &message{}).wantError(t, codes.InvalidArgument, oncegrpc.ReasonKeyInvalid)
}

func TestClientComesBackForARunInProgress(t *testing.T) {
	g := newGate()
	s := serve(t, setup{handler: g.handle, config: oncegrpc.Config{
		Default: oncegrpc.Method{Options: []onceward.Option{onceward.WithWait(0)}},
	}})
	go s.pay(t.Context(), "k")
	<-g.entered

	var opened atomic.Bool
	openAfterRefusal := func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, req, reply, conn, options...)
		if oncegrpc.ReasonOf(err) == oncegrpc.ReasonInProgress && !opened.Swap(true) {
			close(g.open)
		}
		return err
	}
	conn := dial(t, s.addr, grpc.WithChainUnaryInterceptor(oncegrpc.UnaryClientInterceptor(oncegrpc.ClientConfig{}), openAfterRefusal))
	send(t.Context(), conn, charge, &message{RequestId: "k", ServingData: "42.00"}).want(t, "paid", true)
	s.wantRuns(t, 1)
}

func TestWhichErrorsAreRetriedAndHowOften(t *testing.T) {
	for name, test := range map[string]struct {
		config   oncegrpc.ClientConfig
		code     codes.Code // with DeadlineExceeded, the server never answers
		deadline time.Duration
		attempts int
	}{
		"unavailable":            {code: codes.Unavailable, deadline: time.Hour, attempts: 6},
		"fewer attempts":         {config: oncegrpc.ClientConfig{Attempts: 2}, code: codes.Unavailable, deadline: time.Hour, attempts: 2},
		"no time for a pause":    {code: codes.Unavailable, deadline: time.Millisecond, attempts: 1},
		"the handler's Aborted":  {code: codes.Aborted, deadline: time.Hour, attempts: 1},
		"the call's deadline":    {code: codes.DeadlineExceeded, deadline: time.Hour, attempts: 1},
		"an attempt's own limit": {config: oncegrpc.ClientConfig{AttemptTimeout: time.Second}, code: codes.DeadlineExceeded, deadline: time.Hour, attempts: 6},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), test.deadline)
				defer cancel()
				attempts := map[string]int{}
				err := oncegrpc.UnaryClientInterceptor(test.config)(ctx, charge, &message{}, nil, nil,
					func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
						md, _ := metadata.FromOutgoingContext(ctx)
						attempts[md[oncegrpc.KeyHeader][0]]++
						if test.code == codes.DeadlineExceeded {
							<-ctx.Done()
						}
						return status.Error(test.code, "no")
					})
				for _, n := range attempts {
					if len(attempts) != 1 || n != test.attempts || status.Code(err) != test.code {
						t.Errorf("got %v after attempts %v, want %d under one key", err, attempts, test.attempts)
					}
				}
			})
		})
	}
}
