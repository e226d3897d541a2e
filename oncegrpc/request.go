package oncegrpc

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/onceward/onceward/adapter"
)

// asMessage returns v as a protocol buffer of either generation, or nil if it is none.
func asMessage(v any) proto.Message {
	switch v := v.(type) {
	case proto.Message:
		return v
	case protoadapt.MessageV1:
		return protoadapt.MessageV2Of(v)
	}
	return nil
}

// requestIDField returns the field in which AIP-155 puts the key, or nil.
func requestIDField(message protoreflect.MessageDescriptor) protoreflect.FieldDescriptor {
	field := message.Fields().ByName("request_id")
	if field == nil || field.Kind() != protoreflect.StringKind || field.IsList() {
		return nil
	}
	return field
}

// keyOf returns the key of a call with these values of KeyHeader, or "" if it has none.
func keyOf(headers []string, request proto.Message) (string, error) {
	keys := slices.Clip(headers)
	if request != nil {
		m := request.ProtoReflect()
		if field := requestIDField(m.Descriptor()); field != nil && m.Has(field) && m.Get(field).String() != "" {
			keys = append(keys, m.Get(field).String())
		}
	}
	return adapter.OneKey(keys)
}

func hasNoSideEffects(fullMethod string) bool {
	name := strings.ReplaceAll(strings.TrimPrefix(fullMethod, "/"), "/", ".")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	method, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		return false
	}
	options, _ := method.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS
}
