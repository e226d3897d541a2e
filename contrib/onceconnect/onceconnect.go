// Package onceconnect makes unary Connect calls safe to retry, over the Connect, gRPC and gRPC-Web protocols.
// The rules, the settings and the records are those of package oncegrpc.
package onceconnect

import (
	"context"
	"errors"
	"net/http"
	"unicode/utf8"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncegrpc"
)

// NewServerInterceptor is [oncegrpc.UnaryServerInterceptor]. config.Scope finds the request's headers with
// [connect.CallInfoForHandlerContext]. Streams pass through.
func NewServerInterceptor(c *onceward.Client, config oncegrpc.Config) (connect.Interceptor, error) {
	if scope := config.Scope; scope != nil {
		config.Scope = func(ctx context.Context) (string, error) {
			caller, err := scope(ctx)
			return caller, withStatus(err)
		}
	}
	intercept, err := oncegrpc.UnaryServerInterceptor(c, config)
	if err != nil {
		return nil, err
	}
	return connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
			if req.Spec().IsClient {
				return next(ctx, req)
			}
			return (&call{request: req, next: next}).serve(ctx, intercept)
		}
	}), nil
}

// A call is a Connect call as oncegrpc sees it. It is also that call's grpc.ServerTransportStream.
type call struct {
	request connect.AnyRequest
	next    connect.UnaryFunc

	ran             bool
	response        connect.AnyResponse
	err             error
	header, trailer metadata.MD
}

// replayed lets Connect send a message whose Go type is not known here.
type replayed struct{ proto.Message }

func (c *call) serve(ctx context.Context, intercept grpc.UnaryServerInterceptor) (connect.AnyResponse, error) {
	ctx = grpc.NewContextWithServerTransportStream(metadata.NewIncomingContext(ctx, toMetadata(c.request.Header())), c)
	message, err := intercept(ctx, c.request.Any(), &grpc.UnaryServerInfo{FullMethod: c.Method()}, c.handle)
	switch {
	case c.ran && (err == nil || (errors.Is(err, c.err) && onceward.AsFinal(c.err) == nil && utf8.ValidString(err.Error()))):
		return c.response, c.err
	case err != nil:
		return nil, fromStatus(err, c.header, c.trailer)
	}
	response := connect.NewResponse(&replayed{message.(proto.Message)})
	addTo(response.Header(), c.header)
	addTo(response.Trailer(), c.trailer)
	return response, nil
}

func (c *call) handle(ctx context.Context, _ any) (message any, _ error) {
	info, _ := connect.CallInfoForHandlerContext(ctx)
	var header, trailer http.Header // as outer interceptors left them
	if info != nil {
		header, trailer = info.ResponseHeader().Clone(), info.ResponseTrailer().Clone()
	}
	c.ran = true
	c.response, c.err = c.next(ctx, c.request)

	// These calls are for the record, and cannot fail.
	if info != nil {
		_ = grpc.SetHeader(ctx, added(header, info.ResponseHeader()))
		_ = grpc.SetTrailer(ctx, added(trailer, info.ResponseTrailer()))
	}
	if refusal, ok := errors.AsType[*connect.Error](c.err); ok && !connect.IsWireError(refusal) {
		_ = grpc.SetTrailer(ctx, toMetadata(refusal.Meta()))
	} else if c.err == nil {
		_ = grpc.SetHeader(ctx, toMetadata(c.response.Header()))
		_ = grpc.SetTrailer(ctx, toMetadata(c.response.Trailer()))
		message = c.response.Any()
	}
	c.header, c.trailer = nil, nil // the first caller gets the originals
	return message, withStatus(c.err)
}

func (c *call) Method() string                  { return c.request.Spec().Procedure }
func (c *call) SendHeader(md metadata.MD) error { return c.SetHeader(md) }

func (c *call) SetHeader(md metadata.MD) error {
	c.header = metadata.Join(c.header, md)
	return nil
}

func (c *call) SetTrailer(md metadata.MD) error {
	c.trailer = metadata.Join(c.trailer, md)
	return nil
}

// NewClientInterceptor is [oncegrpc.UnaryClientInterceptor]. A call's own key comes from its
// Idempotency-Key header, its request_id field, or [oncegrpc.WithKey].
func NewClientInterceptor(config oncegrpc.ClientConfig) connect.Interceptor {
	intercept := oncegrpc.UnaryClientInterceptor(config)
	return connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, req connect.AnyRequest) (response connect.AnyResponse, last error) {
			if !req.Spec().IsClient {
				return next(ctx, req)
			}
			header := req.Header()
			if given := header.Get(oncegrpc.KeyHeader); given != "" {
				ctx = oncegrpc.WithKey(ctx, given)
			} else {
				defer header.Del(oncegrpc.KeyHeader) // the request may be used again, for a new call
			}
			err := intercept(ctx, req.Spec().Procedure, req.Any(), nil, nil,
				func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
					md, _ := metadata.FromOutgoingContext(ctx)
					for _, key := range md.Get(oncegrpc.KeyHeader) {
						header.Set(oncegrpc.KeyHeader, key)
					}
					response, last = next(ctx, req)
					return withStatus(last)
				})
			if err != nil && !errors.Is(err, last) {
				return nil, fromStatus(err)
			}
			return response, last
		}
	})
}

// ReasonOf is [oncegrpc.ReasonOf] for a Connect error.
func ReasonOf(err error) oncegrpc.Reason { return oncegrpc.ReasonOf(withStatus(err)) }
