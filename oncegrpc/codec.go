package oncegrpc

import (
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward"
)

// WithProto stores the result of [onceward.Do], a step or a flow as a protocol buffer, which JSON
// would not give back whole. M is a pointer to a generated message. A nil one is replayed as an empty one.
func WithProto[M proto.Message]() onceward.Option { return onceward.WithCodec[M](protoCodec[M]{}) }

type protoCodec[M proto.Message] struct{}

func (protoCodec[M]) Marshal(message M) ([]byte, error) { return proto.Marshal(message) }

func (protoCodec[M]) Unmarshal(wire []byte) (zero M, _ error) {
	if proto.Message(zero) == nil {
		return zero, invalid("WithProto needs a generated message's type, not an interface")
	}
	message := zero.ProtoReflect().Type().New().Interface()
	if err := proto.Unmarshal(wire, message); err != nil {
		return zero, err
	}
	return message.(M), nil
}
