package oncegrpc

import (
	"context"
	"fmt"
	"strings"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"
)

const answerVersion = 1

// An answer is the stored form of a response or a refusal. The zero answer
// stands for one that could not be kept.
type answer struct {
	Version  int            `json:"v"`
	Type     string         `json:"type,omitempty"`
	Response []byte         `json:"response,omitempty"`
	Status   []byte         `json:"status,omitempty"` // a google.rpc.Status
	Header   storedMetadata `json:"header,omitempty"`
	Trailer  storedMetadata `json:"trailer,omitempty"`
}

// storedMetadata has bytes for values, since those under a "-bin" name are not text.
type storedMetadata map[string][][]byte

func answerWith(response proto.Message) (answer, error) {
	if response == nil {
		return answer{}, errNotProto
	}
	wire, err := proto.Marshal(response)
	if err != nil {
		return answer{}, fmt.Errorf("oncegrpc: encoding the response: %w", err)
	}
	return answer{Version: answerVersion, Type: string(proto.MessageName(response)), Response: wire}, nil
}

func answerRefusing(refusal *status.Status) answer {
	p := refusal.Proto()
	p.Message = string([]rune(p.GetMessage())) // mends bytes that are not text, as gRPC does when it sends them
	wire, err := proto.Marshal(p)
	if err != nil {
		return answer{}
	}
	return answer{Version: answerVersion, Status: wire}
}

// replay answers a retry. Errors from setting metadata mean that the client has gone.
func (a answer) replay(ctx context.Context) (any, error) {
	refusal := new(spb.Status)
	// A message that has been renamed still goes out whole, as unknown fields.
	var response proto.Message = new(emptypb.Empty)
	if known, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(a.Type)); err == nil {
		response = known.New().Interface()
	}
	if a.Version != answerVersion || proto.Unmarshal(a.Status, refusal) != nil || proto.Unmarshal(a.Response, response) != nil {
		return nil, refuse(ReasonResponseLost, "")
	}

	_ = grpc.SetHeader(ctx, a.Header.restore())
	_ = grpc.SetTrailer(ctx, a.Trailer.restore())
	if err := status.ErrorProto(refusal); err != nil {
		return nil, err
	}
	return response, nil
}

// storable leaves out cookies, which a gateway would hand to whoever retries.
func storable(md metadata.MD) storedMetadata {
	stored := make(storedMetadata, len(md))
	for name, values := range md {
		if strings.EqualFold(name, "set-cookie") {
			continue
		}
		for _, value := range values {
			stored[name] = append(stored[name], []byte(value))
		}
	}
	return stored
}

func (s storedMetadata) restore() metadata.MD {
	md := make(metadata.MD, len(s))
	for name, values := range s {
		for _, value := range values {
			md.Append(name, string(value))
		}
	}
	return md
}
