package oncegrpc_test

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"
	"github.com/redis/go-redis/v9"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/contrib/onceconnect"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncegrpc"
)

func TestMain(m *testing.M) { rig.Main(m) }

// message is a generated type that happens to have a request_id and one other field.
type message = errdetails.RequestInfo

type handler func(ctx context.Context, request *message) (*message, error)

const (
	charge = "/test.Payments/Charge"
	refund = "/test.Payments/Refund"
	list   = "/test.Payments/List"
)

// A service is a real gRPC server behind the interceptor, and a connection to it.
type service struct {
	*grpc.ClientConn
	addr   string
	client *onceward.Client
	runs   atomic.Int64
}

type setup struct {
	config  oncegrpc.Config
	core    onceward.Config
	redis   *rig.Deployment       // a shared miniredis by default
	rdb     redis.UniversalClient // a client of redis by default
	handler handler               // by default, one that numbers its answers
	connect bool                  // the server is Connect's
	twice   bool                  // the interceptor is chained to itself
}

func callerFromMetadata(ctx context.Context) (string, error) {
	if users := metadata.ValueFromIncomingContext(ctx, "user"); len(users) > 0 {
		return users[0], nil
	}
	return "ann", nil
}

func serve(t *testing.T, with setup) *service {
	t.Helper()
	if with.redis == nil {
		with.redis = rig.Shared(t, rig.Miniredis)
	}
	if with.rdb == nil {
		with.rdb = with.redis.Client(t)
	}
	if with.config.Scope == nil && !with.config.Unscoped {
		with.config.Scope = callerFromMetadata
	}
	with.core.Prefix, with.core.Logger = with.redis.Prefix, slog.New(slog.DiscardHandler)

	client, err := onceward.New(with.rdb, with.core)
	must.OK(t, err)
	t.Cleanup(func() { _ = client.Close() })
	interceptor, err := oncegrpc.UnaryServerInterceptor(client, with.config)
	must.OK(t, err)

	s := &service{client: client}
	chain := []grpc.UnaryServerInterceptor{interceptor}
	if with.twice {
		chain = append(chain, interceptor)
	}
	counted := func(ctx context.Context, request *message) (*message, error) {
		run := s.runs.Add(1)
		if with.handler != nil {
			return with.handler(ctx, request)
		}
		return &message{ServingData: "receipt " + strconv.FormatInt(run, 10)}, nil
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must.OK(t, err)
	if with.connect || overConnect {
		serveConnect(t, listener, slices.Repeat([]connect.Interceptor{must.Get(onceconnect.NewServerInterceptor(client, with.config))}, len(chain)), counted)
	} else {
		server := grpc.NewServer(grpc.ChainUnaryInterceptor(chain...), grpc.WaitForHandlers(true))
		server.RegisterService(describe(counted), nil)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
	}

	s.addr = listener.Addr().String()
	s.ClientConn = dial(t, s.addr)
	return s
}

// describe does what generated code would.
func describe(h handler) *grpc.ServiceDesc {
	desc := &grpc.ServiceDesc{ServiceName: "test.Payments"}
	for _, name := range []string{"Charge", "Refund", "List"} {
		info := &grpc.UnaryServerInfo{FullMethod: "/test.Payments/" + name}
		desc.Methods = append(desc.Methods, grpc.MethodDesc{
			MethodName: name,
			Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
				request := new(message)
				if err := decode(request); err != nil {
					return nil, err
				}
				return intercept(ctx, request, info, func(ctx context.Context, _ any) (any, error) { return h(ctx, request) })
			},
		})
	}
	return desc
}

func dial(t *testing.T, addr string, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// A reply is all that a client learns from a call.
type reply struct {
	text            string
	err             error
	header, trailer metadata.MD
}

func send(ctx context.Context, conn grpc.ClientConnInterface, method string, request *message) (r reply) {
	response := new(message)
	r.err = conn.Invoke(ctx, method, request, response, grpc.Header(&r.header), grpc.Trailer(&r.trailer))
	r.text = response.GetServingData()
	return r
}

// pay sends the same request each time, under key.
func (s *service) pay(ctx context.Context, key string) reply {
	return send(oncegrpc.WithKey(ctx, key), s, charge, &message{ServingData: "42.00"})
}

func (r reply) replayed() bool {
	// Connect has only trailers for an error.
	return len(r.header.Get(oncegrpc.ReplayedHeader)) > 0 || (overConnect && r.err != nil && len(r.trailer.Get(oncegrpc.ReplayedHeader)) > 0)
}

func (r reply) want(t *testing.T, text string, replayed bool) {
	t.Helper()
	if r.err != nil || r.text != text || r.replayed() != replayed {
		t.Errorf("got %q, %v, replayed %t; want %q, replayed %t", r.text, r.err, r.replayed(), text, replayed)
	}
}

func (r reply) wantError(t *testing.T, code codes.Code, reason oncegrpc.Reason) {
	t.Helper()
	if status.Code(r.err) != code || oncegrpc.ReasonOf(r.err) != reason {
		t.Errorf("got %v with reason %q; want %v with reason %q", r.err, oncegrpc.ReasonOf(r.err), code, reason)
	}
}

func (s *service) wantRuns(t *testing.T, want int64) {
	t.Helper()
	if got := s.runs.Load(); got != want {
		t.Errorf("the handler ran %d times, want %d", got, want)
	}
}

// A gate is a handler that waits to be let through.
type gate struct{ entered, open chan struct{} }

func newGate() gate { return gate{make(chan struct{}, 100), make(chan struct{})} }

func (g gate) handle(ctx context.Context, _ *message) (*message, error) {
	g.entered <- struct{}{}
	select {
	case <-g.open:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return &message{ServingData: "paid"}, grpc.SetHeader(ctx, metadata.Pairs("receipt", "7"))
}
