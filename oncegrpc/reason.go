package oncegrpc

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/onceward/onceward"
)

// Domain is the domain of the google.rpc.ErrorInfo that carries a [Reason].
const Domain = "onceward"

// A Reason tells programs why the interceptor answered in the handler's place.
// The values never change.
type Reason string

// The reasons, and the code of each.
const (
	ReasonKeyMissing     Reason = "KEY_MISSING"     // InvalidArgument
	ReasonKeyInvalid     Reason = "KEY_INVALID"     // InvalidArgument
	ReasonKeyReused      Reason = "KEY_REUSED"      // InvalidArgument
	ReasonCallerUnknown  Reason = "CALLER_UNKNOWN"  // Unauthenticated
	ReasonInProgress     Reason = "IN_PROGRESS"     // Aborted
	ReasonResponseLost   Reason = "RESPONSE_LOST"   // AlreadyExists
	ReasonUnknownOutcome Reason = "UNKNOWN_OUTCOME" // Unknown
	ReasonUnavailable    Reason = "UNAVAILABLE"     // Unavailable
	ReasonInternal       Reason = "INTERNAL"        // Internal
)

var refusals = map[Reason]struct {
	code codes.Code
	text string
}{
	ReasonKeyMissing:     {codes.InvalidArgument, "the call has no idempotency key; send one as " + KeyHeader + " metadata or in request_id"},
	ReasonKeyInvalid:     {codes.InvalidArgument, "the idempotency key is not valid"},
	ReasonKeyReused:      {codes.InvalidArgument, "the idempotency key was first sent with another method or request; a new request needs a new key"},
	ReasonCallerUnknown:  {codes.Unauthenticated, "the server cannot tell whose call this is"},
	ReasonInProgress:     {codes.Aborted, "a call with this idempotency key is still running; send it again to get the answer"},
	ReasonResponseLost:   {codes.AlreadyExists, "the call was already carried out, and its answer could not be kept"},
	ReasonUnknownOutcome: {codes.Unknown, "the first call with this idempotency key broke off, and may have taken effect"},
	ReasonUnavailable:    {codes.Unavailable, "this attempt was not carried out; send it again"},
	ReasonInternal:       {codes.Internal, "the call could not be checked, and this attempt was not carried out"},
}

// ReasonOf returns the reason in a call's error, or "" if it is not the interceptor's.
func ReasonOf(err error) Reason {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == Domain {
			return Reason(info.GetReason())
		}
	}
	return ""
}

func refuse(reason Reason, cause string, details ...protoadapt.MessageV1) error {
	refusal := refusals[reason]
	if cause != "" {
		refusal.text += ": " + cause
	}
	details = append(details, &errdetails.ErrorInfo{Domain: Domain, Reason: string(reason)})
	return statusWith(refusal.code, refusal.text, details...)
}

func statusWith(code codes.Code, text string, details ...protoadapt.MessageV1) error {
	plain := status.New(code, text)
	if detailed, err := plain.WithDetails(details...); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}

func retryAfter(d time.Duration) *errdetails.RetryInfo {
	return &errdetails.RetryInfo{RetryDelay: durationpb.New(d)}
}

// explain returns the status for a call whose handler did not run. What Redis or
// a hook said goes to the log, never to the client.
func (s *server) explain(ctx context.Context, method Method, err error) error {
	switch {
	case onceward.AsFinal(err) != nil:
		return statusOfFinal(ctx, err)
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case errors.Is(err, onceward.ErrUnknownOutcome) && method.Reconcile != nil:
		s.settings.Logger.WarnContext(ctx, "onceward: a gRPC call's outcome is not settled yet", "error", err)
		return refuse(ReasonUnknownOutcome, "", retryAfter(s.settings.SettleDelay))
	case errors.Is(err, onceward.ErrUnknownOutcome):
		return refuse(ReasonUnknownOutcome, "")
	case errors.Is(err, onceward.ErrInProgress):
		return refuse(ReasonInProgress, "", retryAfter(time.Second))
	case errors.Is(err, onceward.ErrMismatch):
		return refuse(ReasonKeyReused, "")
	case errors.Is(err, onceward.ErrResultLost):
		return refuse(ReasonResponseLost, "")
	}

	s.settings.Logger.ErrorContext(ctx, "onceward: a gRPC call was refused because it could not be checked", "error", err)
	if errors.Is(err, onceward.ErrUnavailable) {
		return refuse(ReasonUnavailable, "", retryAfter(time.Second))
	}
	return refuse(ReasonInternal, "")
}

// statusOfFinal gives an [onceward.Final] error a status, and returns any other as it is.
// The code is the service's own, so the service's name is its domain.
func statusOfFinal(ctx context.Context, err error) error {
	final := onceward.AsFinal(err)
	if final == nil {
		return err
	}
	method, _ := grpc.Method(ctx)
	service, _, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	return statusWith(codes.FailedPrecondition, final.Error(), &errdetails.ErrorInfo{Domain: service, Reason: final.Code})
}

// withoutReason returns a handler's error without the [Reason] that an inner call put in it, which
// the client would take for this interceptor's own.
func withoutReason(err error) error {
	if ReasonOf(err) == "" {
		return err
	}
	inner := status.Convert(err)
	return status.Error(inner.Code(), inner.Message())
}

// pushBack tells gRPC's own retry policy when a refused call is worth sending again, or that it is not.
func pushBack(ctx context.Context, refusal error) {
	millis := int64(-1)
	if asked := retryDelay(refusal); asked > 0 {
		millis = asked.Milliseconds()
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", strconv.FormatInt(millis, 10))) // fails only if the client has gone
}

// retryDelay returns the pause that a status asks for, or zero.
func retryDelay(err error) time.Duration {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return info.GetRetryDelay().AsDuration()
		}
	}
	return 0
}
