package onceconnect

import (
	"errors"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
)

// A statusError is an error that wraps a Connect error, with the same code, message and details as a gRPC status.
type statusError struct {
	error
	status *status.Status
}

func (e statusError) Unwrap() error              { return e.error }
func (e statusError) GRPCStatus() *status.Status { return e.status }

// withStatus gives no status to joined errors, since one of them may be in doubt.
func withStatus(err error) error {
	for link := err; link != nil; link = errors.Unwrap(link) {
		if found, ok := link.(*connect.Error); ok { //nolint:errorlint // This is the walk.
			s := &spb.Status{Code: int32(found.Code()), Message: found.Message()}
			for _, detail := range found.Details() {
				s.Details = append(s.Details, &anypb.Any{TypeUrl: "type.googleapis.com/" + detail.Type(), Value: detail.Bytes()})
			}
			return statusError{err, status.FromProto(s)}
		}
	}
	return err
}

func fromStatus(err error, meta ...metadata.MD) error {
	s := status.Convert(err)
	converted := connect.NewError(connect.Code(s.Code()), errors.New(string([]rune(s.Message())))) // mended as a stored one is
	for _, packed := range s.Proto().GetDetails() {
		detail, _ := connect.NewErrorDetail(packed) // it cannot fail for an Any
		converted.AddDetail(detail)
	}
	addTo(converted.Meta(), metadata.Join(meta...))
	return converted
}

func toMetadata(header http.Header) metadata.MD { return added(nil, header) }

// added returns the values that after has beyond those of before.
func added(before, after http.Header) metadata.MD {
	md := make(metadata.MD, len(after))
	for name, values := range after {
		for _, value := range values[min(len(before[name]), len(values)):] {
			if raw, err := connect.DecodeBinaryHeader(value); strings.HasSuffix(name, "-Bin") && err == nil {
				value = string(raw)
			}
			md.Append(name, value)
		}
	}
	return md
}

func addTo(header http.Header, md metadata.MD) {
	for name, values := range md {
		for _, value := range values {
			if strings.HasSuffix(name, "-bin") {
				value = connect.EncodeBinaryHeader([]byte(value))
			}
			header.Add(name, value)
		}
	}
}
