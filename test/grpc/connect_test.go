package oncegrpc_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/contrib/onceconnect"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncegrpc"
	"github.com/onceward/onceward/oncetest"
)

var overConnect = os.Getenv("ONCEWARD_TEST_OVER_CONNECT") != ""

func TestSuiteOverConnect(t *testing.T) {
	suite := exec.CommandContext(t.Context(), os.Args[0], "-test.skip=TestSuiteOverConnect", "-test.timeout=5m")
	suite.Env = append(os.Environ(), "ONCEWARD_TEST_OVER_CONNECT=1")
	if out, err := suite.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func h2c() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

// serveConnect serves h, with its metadata and statuses put as a Connect handler would put them.
func serveConnect(t *testing.T, listener net.Listener, interceptors []connect.Interceptor, h handler) {
	mux := http.NewServeMux()
	for _, method := range []string{charge, refund, list} {
		mux.Handle(method, connect.NewUnaryHandlerSimple(method, func(ctx context.Context, request *message) (*message, error) {
			info, _ := connect.CallInfoForHandlerContext(ctx)
			response, err := h(grpc.NewContextWithServerTransportStream(ctx, connectStream{info}), request)
			return response, inConnectsTerms(err)
		}, connect.WithInterceptors(interceptors...)))
	}
	server := &http.Server{Handler: mux, Protocols: h2c()}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

func inConnectsTerms(err error) error {
	s, ok := status.FromError(err)
	if err == nil || !ok || onceward.AsFinal(err) != nil {
		return err
	}
	if onceward.IsNotDone(err) {
		s = status.Convert(errors.Unwrap(err))
	}
	converted := connect.NewError(connect.Code(s.Code()), errors.New(s.Message()))
	for _, detail := range s.Proto().GetDetails() {
		converted.AddDetail(must.Get(connect.NewErrorDetail(detail)))
	}
	if _, joined := err.(interface{ Unwrap() []error }); joined {
		return errors.Join(converted)
	} else if onceward.IsNotDone(err) {
		return onceward.NotDone(converted)
	}
	return converted
}

type connectStream struct{ connect.CallInfo }

func (s connectStream) Method() string                  { return s.Spec().Procedure }
func (s connectStream) SetHeader(md metadata.MD) error  { return addTo(s.ResponseHeader(), md) }
func (s connectStream) SendHeader(md metadata.MD) error { return s.SetHeader(md) }
func (s connectStream) SetTrailer(md metadata.MD) error { return addTo(s.ResponseTrailer(), md) }

func addTo(header http.Header, md metadata.MD) error {
	for name, values := range md {
		for _, value := range values {
			if strings.HasSuffix(name, "-bin") {
				value = connect.EncodeBinaryHeader([]byte(value))
			}
			header.Add(name, value)
		}
	}
	return nil
}

var protocols = map[string]connect.ClientOption{
	"Connect": connect.WithClientOptions(), "Connect with JSON": connect.WithProtoJSON(), "gRPC": connect.WithGRPC(), "gRPC-Web": connect.WithGRPCWeb(),
}

func TestKeyFirstUsedOverGRPCReplaysOverEachOfConnectsProtocols(t *testing.T) {
	d := rig.Shared(t, rig.Miniredis)
	serve(t, setup{redis: d}).pay(t.Context(), "k").want(t, "receipt 1", false)
	s := serve(t, setup{redis: d, connect: true})
	for name, protocol := range protocols {
		client := connect.NewClient[message, message](&http.Client{Transport: &http.Transport{Protocols: h2c()}}, "http://"+s.addr+charge, protocol,
			connect.WithInterceptors(onceconnect.NewClientInterceptor(oncegrpc.ClientConfig{})))
		response := must.Get(client.CallUnary(oncegrpc.WithKey(t.Context(), "k"), connect.NewRequest(&message{ServingData: "42.00"})))
		fixture.Equal(t, name, response.Msg.GetServingData()+response.Header().Get(oncegrpc.ReplayedHeader), "receipt 1true")
		_, err := client.CallUnary(oncegrpc.WithKey(t.Context(), "k"), connect.NewRequest(&message{}))
		fixture.Equal(t, name, onceconnect.ReasonOf(err), oncegrpc.ReasonKeyReused)
	}
	s.wantRuns(t, 0)
}

func TestConnectClientRetriesAMapUnderOneKeyAndARefusalIsStored(t *testing.T) {
	fields := map[string]any{}
	for i := range 50 {
		fields[strconv.Itoa(i)] = i
	}
	for name, protocol := range protocols {
		sends, runs := 0, 0
		lossy := connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
			return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
				response, err := next(ctx, req)
				if sends++; sends == 1 {
					return nil, connect.NewError(connect.CodeUnavailable, errors.New("the answer was lost"))
				}
				return response, err
			}
		})
		listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
		server := &http.Server{Protocols: h2c(), Handler: connect.NewUnaryHandlerSimple(charge, func(context.Context, *structpb.Struct) (*message, error) {
			runs++
			return nil, connect.NewError(connect.CodeFailedPrecondition, errors.New("no funds"))
		}, connect.WithInterceptors(must.Get(onceconnect.NewServerInterceptor(oncetest.New(t).Client, oncegrpc.Config{Unscoped: true}))))}
		go func() { _ = server.Serve(listener) }()
		client := connect.NewClient[structpb.Struct, message](&http.Client{Transport: &http.Transport{Protocols: h2c()}}, "http://"+listener.Addr().String()+charge,
			protocol, connect.WithInterceptors(onceconnect.NewClientInterceptor(oncegrpc.ClientConfig{}), lossy))
		request := connect.NewRequest(must.Get(structpb.NewStruct(fields)))
		for range 2 { // the second is a new call
			_, err := client.CallUnary(t.Context(), request)
			fixture.Equal(t, name, err.Error(), "failed_precondition: no funds")
		}
		must.OK(t, server.Close())
		fixture.Equal(t, name+": sends and runs", [2]int{sends, runs}, [2]int{3, 2})
	}
}

func TestCallInDoubtIsResolvedWithARealAnswer(t *testing.T) {
	s := serve(t, setup{handler: func(context.Context, *message) (*message, error) { return nil, errors.New("timed out") }})
	s.pay(t.Context(), "a")
	s.pay(t.Context(), "b")
	fixture.Equal(t, "the note", must.Get(s.client.Status(t.Context(), oncegrpc.KeyFor("ann", "a"))).Note, charge)
	must.OK(t, s.client.Resolve(t.Context(), oncegrpc.KeyFor("ann", "a"), must.Get(oncegrpc.Happened(&message{ServingData: "found"}))))
	must.OK(t, s.client.Resolve(t.Context(), oncegrpc.KeyFor("ann", "b"), oncegrpc.Refused(status.New(codes.NotFound, "no card"))))
	s.pay(t.Context(), "a").want(t, "found", true)
	s.pay(t.Context(), "b").wantError(t, codes.NotFound, "")
}

func TestProtoResultIsReplayedWhole(t *testing.T) {
	env := oncetest.New(t)
	for _, fn := range []func(context.Context) (*structpb.Value, error){fixture.Return(structpb.NewStringValue("oneof"), nil), fixture.Never[*structpb.Value](t)} {
		got := must.Get(onceward.Do(t.Context(), env.Client, onceward.Key{ID: "a"}, fn, oncegrpc.WithProto[*structpb.Value]()))
		fixture.Equal(t, "the result", got.GetStringValue(), "oneof")
	}
}
