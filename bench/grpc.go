package main

import (
	"context"
	"errors"
	"net"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncegrpc"
)

// repeatHeader tells a handler that it should not have been reached.
const repeatHeader = "X-Repeat"

func grpcRows() []row {
	sides := func(l *lab) []side {
		s := l.redis(rig.Single)
		once := must(oncegrpc.UnaryServerInterceptor(s.onceward(), oncegrpc.Config{
			Scope: func(context.Context) (string, error) { return scope, nil },
		}))
		return []side{
			ours(l.serveGRPC(once)),
			{name: "an interceptor by hand on go-redis", call: l.serveGRPC(interceptByHand(s.goRedis()))},
		}
	}
	return []row{
		{name: "gRPC on loopback, first call", sides: sides},
		{name: "gRPC on loopback, replay", stored: 1000, sides: sides},
	}
}

type payments struct {
	pb.UnimplementedTestServiceServer
}

func (payments) UnaryCall(ctx context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	if len(metadata.ValueFromIncomingContext(ctx, repeatHeader)) > 0 {
		return nil, errRanTwice
	}
	return &pb.SimpleResponse{Payload: request.GetPayload()}, nil
}

func (l *lab) serveGRPC(interceptor grpc.UnaryServerInterceptor) call {
	server := grpc.NewServer(grpc.UnaryInterceptor(interceptor))
	pb.RegisterTestServiceServer(server, payments{})
	listener := must(new(net.ListenConfig).Listen(l.Context(), "tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }() // if it stops, the calls fail
	l.Cleanup(server.Stop)
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	l.Cleanup(func() { _ = conn.Close() })

	client := pb.NewTestServiceClient(conn)
	return func(ctx context.Context, j job) error {
		ctx = metadata.AppendToOutgoingContext(ctx, oncegrpc.KeyHeader, j.id)
		if j.repeat {
			ctx = metadata.AppendToOutgoingContext(ctx, repeatHeader, "true")
		}
		response, err := client.UnaryCall(ctx, &pb.SimpleRequest{Payload: &pb.Payload{Body: []byte(j.id)}})
		return expect(string(response.GetPayload().GetBody()) == j.id, err)
	}
}

// interceptByHand claims a key or reads its answer in one command, and does not compare requests.
func interceptByHand(rdb redis.Cmdable) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		key := scope + ":" + metadata.ValueFromIncomingContext(ctx, oncegrpc.KeyHeader)[0]
		stored, err := rdb.SetArgs(ctx, key, "running", redis.SetArgs{Mode: "nx", Get: true, TTL: retention}).Bytes()
		if err == nil {
			response := new(pb.SimpleResponse)
			return response, proto.Unmarshal(stored, response)
		}
		if !errors.Is(err, redis.Nil) {
			return nil, err
		}
		response, err := handler(ctx, request)
		if err != nil {
			return nil, err
		}
		if stored, err = proto.Marshal(response.(proto.Message)); err != nil {
			return nil, err
		}
		return response, rdb.Set(ctx, key, stored, retention).Err()
	}
}
