package oncegrpc

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/onceward/onceward"
)

// A run is one call of a handler. Its caller gets what the handler returned, not
// a copy that has been through Redis.
type run struct {
	req     any
	handler grpc.UnaryHandler

	started  bool
	response any
	err      error
}

func (r *run) perform(ctx context.Context) (stored answer, err error) {
	stream := &recordingStream{ServerTransportStream: grpc.ServerTransportStreamFromContext(ctx)}
	if stream.ServerTransportStream != nil {
		ctx = grpc.NewContextWithServerTransportStream(ctx, stream)
	}
	r.started = true
	r.response, r.err = r.handler(ctx, r.req)

	if r.err == nil {
		stored, _ = answerWith(asMessage(r.response)) // an empty answer replays as lost
	} else if refusal := refusalIn(r.err); refusal != nil {
		stored = answerRefusing(refusal)
	} else {
		return answer{}, r.err // Do tells NotDone and Final from an error in doubt
	}

	stream.mu.Lock()
	defer stream.mu.Unlock()
	stored.Header, stored.Trailer = storable(stream.header), storable(stream.trailer)
	return stored, nil
}

// refusalIn returns the status of err if that is the handler's last word. Joined
// errors have none, since one of them may be in doubt.
func refusalIn(err error) *status.Status {
	// Another Onceward server's refusal, passed on, says nothing of how its run ends.
	if onceward.IsNotDone(err) || ReasonOf(err) != "" {
		return nil
	}
	for link := err; link != nil; link = errors.Unwrap(link) {
		if _, ok := link.(interface{ GRPCStatus() *status.Status }); !ok {
			continue
		}
		switch s := status.Convert(err); s.Code() {
		case codes.OK, codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.Internal, codes.Unknown:
			return nil
		default:
			return s
		}
	}
	return nil
}

// A recordingStream keeps the metadata that a handler sets. It hides the errors
// of a client that has gone, on which a handler might stop half-way.
type recordingStream struct {
	grpc.ServerTransportStream

	mu              sync.Mutex
	header, trailer metadata.MD
}

func (s *recordingStream) SetHeader(md metadata.MD) error {
	return s.record(&s.header, md, s.ServerTransportStream.SetHeader)
}

func (s *recordingStream) SendHeader(md metadata.MD) error {
	return s.record(&s.header, md, s.ServerTransportStream.SendHeader)
}

func (s *recordingStream) SetTrailer(md metadata.MD) error {
	return s.record(&s.trailer, md, s.ServerTransportStream.SetTrailer)
}

func (s *recordingStream) record(into *metadata.MD, md metadata.MD, pass func(metadata.MD) error) error {
	_ = pass(md)
	s.mu.Lock()
	defer s.mu.Unlock()
	*into = metadata.Join(*into, md)
	return nil
}
