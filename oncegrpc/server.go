// Package oncegrpc makes unary gRPC calls safe to retry.
//
// [UnaryServerInterceptor] runs a handler once for each key and gives every
// retry the first answer. [UnaryClientInterceptor] gives a call its key, and
// retries under it.
package oncegrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/adapter"
)

// The names of metadata.
const (
	KeyHeader      = "idempotency-key"     // carries a call's key
	ReplayedHeader = "idempotent-replayed" // is "true" on an earlier call's answer
)

// Config sets up [UnaryServerInterceptor]. It needs Scope or Unscoped.
type Config struct {
	// Scope says who is calling, so that nobody is given another's answer. It is
	// asked only about calls with a key. An error or an empty name refuses the
	// call, with the error's status if it has one.
	Scope func(ctx context.Context) (string, error)

	// Unscoped lets all callers share one set of keys.
	Unscoped bool

	// Methods has the settings of single methods, by full name, such as
	// "/shop.v1.Payments/Charge".
	Methods map[string]Method

	// Default has the settings of every other method.
	Default Method
}

// Method says how a method is protected. With the zero Method, a call that has
// a key runs once, and one that has none passes through.
type Method struct {
	// Required refuses a call that has no key.
	Required bool

	// Skip lets every call pass through. Methods that are declared with
	// idempotency_level = NO_SIDE_EFFECTS always do.
	Skip bool

	// FailOpen lets a call run unprotected when Redis does not answer, and tells the Client's Observer. It is for
	// methods where a repeat costs less than an outage.
	FailOpen bool

	// Options are given to [onceward.Do]: WithRetention, WithWait, WithLongestRun
	// or WithRerun.
	Options []onceward.Option

	// Reconcile settles an unknown outcome by looking its effect up, as the hook
	// of [onceward.WithReconcile] does. It returns the response, an
	// [onceward.Final] error, an [onceward.NotDone] error to have the handler run,
	// or any other error if it cannot tell yet.
	Reconcile func(ctx context.Context, request proto.Message, run onceward.UnknownRun) (proto.Message, error)
}

// UnaryServerInterceptor runs a handler once for each caller and key. The key is
// the [KeyHeader] metadata or the request's request_id field. Put the interceptor
// after authentication, validation and rate limiting.
//
// How the handler ends decides what a retry gets:
//
//	a response, or a status that refuses  the same
//	an onceward.NotDone error             a new run
//	any other error, or a panic           ReasonUnknownOutcome
//
// Every status refuses but Canceled, DeadlineExceeded, Unavailable, Internal and
// Unknown, which are how a call that broke off half-way looks.
//
// The handler's context does not end when the client hangs up.
func UnaryServerInterceptor(c *onceward.Client, config Config) (grpc.UnaryServerInterceptor, error) {
	if err := cmp.Or(adapter.CheckClient(c), config.check()); err != nil {
		return nil, err
	}
	config.Methods = maps.Clone(config.Methods)
	return (&server{client: c, settings: c.Config(), config: config}).intercept, nil
}

func (c Config) check() error {
	if (c.Scope == nil) != c.Unscoped {
		return invalid("oncegrpc.Config needs either Scope, which says who is calling, or Unscoped")
	}
	err := c.Default.check("Default")
	for name, method := range c.Methods {
		if !strings.HasPrefix(name, "/") || strings.Count(name, "/") != 2 {
			return invalid("oncegrpc.Config.Methods has %q, which is not of the form /package.Service/Method", name)
		}
		err = errors.Join(err, method.check("Methods["+name+"]"))
	}
	return err
}

func (m Method) check(name string) error {
	if m.Skip && m.Required {
		return invalid("oncegrpc.Config.%s has both Skip and Required", name)
	}
	return adapter.CheckOptions("oncegrpc.Config."+name, m.Options, m.Reconcile != nil)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", onceward.ErrInvalidArgument, fmt.Sprintf(format, args...))
}

type server struct {
	client   *onceward.Client
	settings onceward.Config
	config   Config
}

func (s *server) intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	method, listed := s.config.Methods[info.FullMethod]
	if !listed {
		method = s.config.Default
	}
	if method.Skip || hasNoSideEffects(info.FullMethod) {
		return handler(ctx, req)
	}

	request := asMessage(req)
	id, err := keyOf(metadata.ValueFromIncomingContext(ctx, KeyHeader), request)
	switch {
	case err != nil:
		return nil, refuse(ReasonKeyInvalid, err.Error())
	case id == "" && method.Required:
		return nil, refuse(ReasonKeyMissing, "")
	case id == "":
		return handler(ctx, req)
	}
	caller, err := s.caller(ctx)
	if err != nil {
		return nil, err
	}
	key := KeyFor(caller, id)
	if held, _ := KeyFrom(ctx); held == key { // chained twice, it would otherwise wait for itself
		return handler(ctx, req)
	}
	content, err := fingerprint(request)
	if err != nil {
		return nil, s.explain(ctx, method, err)
	}
	return s.once(ctx, key, method, &run{req: req, handler: handler},
		onceward.WithInput(info.FullMethod, content), onceward.WithNote(info.FullMethod))
}

func (s *server) caller(ctx context.Context) (string, error) {
	if s.config.Unscoped {
		return "", nil
	}
	caller, err := s.config.Scope(ctx)
	if _, hasStatus := status.FromError(err); err != nil && hasStatus {
		return "", err
	}
	if err != nil || caller == "" {
		return "", refuse(ReasonCallerUnknown, "")
	}
	if err := adapter.CheckCaller(caller); err != nil {
		return "", refuse(ReasonCallerUnknown, err.Error())
	}
	return caller, nil
}

func (s *server) once(ctx context.Context, key onceward.Key, method Method, r *run, options ...onceward.Option) (any, error) {
	var replayed bool
	options = append(append(options, onceward.WithReplayFlag(&replayed)), method.Options...)
	if method.Reconcile != nil {
		options = append(options, onceward.WithReconcile(func(ctx context.Context, unknown onceward.UnknownRun) (answer, error) {
			response, err := method.Reconcile(ctx, asMessage(r.req), unknown)
			if err != nil {
				return answer{}, err
			}
			return answerWith(response)
		}))
	}

	stored, err := onceward.Do(context.WithValue(ctx, keyContext{}, key), s.client, key, r.perform, options...)
	if r.started {
		return r.response, statusOfFinal(ctx, withoutReason(cmp.Or(err, r.err)))
	}
	if method.FailOpen && adapter.FailOpen(ctx, s.client, err) {
		return r.handler(ctx, r.req)
	}
	if replayed {
		_ = grpc.SetHeader(ctx, metadata.Pairs(ReplayedHeader, "true")) // fails only if the client has gone
	}
	var response any
	if err != nil {
		err = s.explain(ctx, method, err)
	} else {
		response, err = stored.replay(ctx)
	}
	if err != nil {
		pushBack(ctx, err)
	}
	return response, err
}
