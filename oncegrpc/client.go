package oncegrpc

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/adapter"
)

// ClientConfig sets up [UnaryClientInterceptor]. The zero ClientConfig suits most callers.
type ClientConfig struct {
	// Attempts is the most times that a call is sent. Default 6.
	Attempts int

	// MaxWait is the longest pause between two attempts. If the server asks for a
	// longer one, the call ends with its answer. Default 30 s.
	MaxWait time.Duration

	// AttemptTimeout, if set, is when an attempt that has had no answer is given
	// up for the next. The call's context bounds them all.
	AttemptTimeout time.Duration
}

// WithKey returns a context whose call is sent under key. Use it where a retry
// may come from another process, such as a job that is run again.
func WithKey(ctx context.Context, key string) context.Context {
	md, _ := metadata.FromOutgoingContext(ctx)
	md = md.Copy()
	md.Set(KeyHeader, key)
	return metadata.NewOutgoingContext(ctx, md)
}

// UnaryClientInterceptor gives a key to each call that has none, and sends the
// call again under the same key after Unavailable, or when the server's
// interceptor asks for that. Use it only towards servers that honour the key:
// any other would carry out every attempt.
func UnaryClientInterceptor(config ClientConfig) grpc.UnaryClientInterceptor {
	retry := adapter.Retry{Attempts: config.Attempts, MaxWait: config.MaxWait}
	return func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		md, _ := metadata.FromOutgoingContext(ctx)
		key, err := keyOf(md.Get(KeyHeader), asMessage(req))
		if err != nil {
			return refuse(ReasonKeyInvalid, err.Error())
		}
		if key == "" {
			ctx = WithKey(ctx, onceward.NewID())
		}

		for attempts := 1; ; attempts++ {
			err := config.attempt(ctx, func(ctx context.Context) error { return invoke(ctx, method, req, reply, conn, options...) })
			asked, worthIt := config.worthRetrying(err)
			if !worthIt {
				return err
			}
			delay, ok := retry.Next(ctx, attempts, asked)
			if !ok {
				return err
			}
			if err := adapter.Sleep(ctx, delay); err != nil {
				return status.FromContextError(err).Err()
			}
		}
	}
}

func (c ClientConfig) attempt(ctx context.Context, send func(context.Context) error) error {
	if c.AttemptTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.AttemptTimeout)
		defer cancel()
	}
	return send(ctx)
}

// worthRetrying also returns the pause that the server asked for, if any.
func (c ClientConfig) worthRetrying(err error) (asked time.Duration, _ bool) {
	s, asked := status.Convert(err), retryDelay(err)
	timedOut := s.Code() == codes.DeadlineExceeded && c.AttemptTimeout > 0
	return asked, s.Code() == codes.Unavailable || timedOut || (asked > 0 && ReasonOf(err) != "")
}
