package oncegrpc_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncegrpc"
)

// payments stands for your service.
type payments struct {
	pb.UnimplementedTestServiceServer
}

func (payments) UnaryCall(context.Context, *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	fmt.Println("charging")
	return &pb.SimpleResponse{Username: "ann"}, nil
}

func Example() {
	store := miniredis.NewMiniRedis()
	check(store.Start())
	defer store.Close()
	c, err := onceward.New(redis.NewClient(&redis.Options{Addr: store.Addr()}), onceward.Config{})
	check(err)
	defer c.Close()

	once, err := oncegrpc.UnaryServerInterceptor(c, oncegrpc.Config{
		Scope: func(context.Context) (string, error) { return "ann", nil }, // from your authentication
	})
	check(err)
	server := grpc.NewServer(grpc.UnaryInterceptor(once))
	pb.RegisterTestServiceServer(server, payments{})
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	check(err)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	conn, err := grpc.NewClient(listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(oncegrpc.UnaryClientInterceptor(oncegrpc.ClientConfig{})))
	check(err)
	defer conn.Close()
	client := pb.NewTestServiceClient(conn)

	ctx := oncegrpc.WithKey(context.Background(), "order-7")
	for range 2 {
		response, err := client.UnaryCall(ctx, &pb.SimpleRequest{ResponseSize: 42})
		fmt.Println(response.GetUsername(), err)
	}
	_, err = client.UnaryCall(ctx, &pb.SimpleRequest{ResponseSize: 43})
	fmt.Println(oncegrpc.ReasonOf(err))
	// Output:
	// charging
	// ann <nil>
	// ann <nil>
	// KEY_REUSED
}

func ExampleMethod_reconcile() {
	store := miniredis.NewMiniRedis()
	check(store.Start())
	defer store.Close()
	c, err := onceward.New(redis.NewClient(&redis.Options{Addr: store.Addr()}), onceward.Config{SettleDelay: time.Millisecond})
	check(err)
	defer c.Close()

	charges := map[onceward.Key]string{} // the card processor's books
	charge := func(ctx context.Context, _ any) (any, error) {
		key, _ := oncegrpc.KeyFrom(ctx)
		charges[key] = "ann"
		return nil, errors.New("the processor's answer was lost")
	}
	once, err := oncegrpc.UnaryServerInterceptor(c, oncegrpc.Config{Unscoped: true, Default: oncegrpc.Method{
		Reconcile: func(_ context.Context, _ proto.Message, run onceward.UnknownRun) (proto.Message, error) {
			if payer, found := charges[run.Key]; found {
				return &pb.SimpleResponse{Username: payer}, nil
			}
			return nil, onceward.NotDone(errors.New("no such charge"))
		},
	}})
	check(err)

	// A server would make these calls.
	ctx := metadata.NewIncomingContext(context.Background(), metadata.Pairs(oncegrpc.KeyHeader, "order-7"))
	info := &grpc.UnaryServerInfo{FullMethod: pb.TestService_UnaryCall_FullMethodName}
	_, err = once(ctx, &pb.SimpleRequest{}, info, charge)
	fmt.Println(err)
	time.Sleep(10 * time.Millisecond) // past the SettleDelay
	response, err := once(ctx, &pb.SimpleRequest{}, info, charge)
	check(err)
	fmt.Println("paid by", response.(*pb.SimpleResponse).GetUsername())
	// Output:
	// the processor's answer was lost
	// paid by ann
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
