package oncegrpc

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Deeper than this, a message is compared as the bytes that it is.
const maxDepth = 100

var errNotProto = errors.New("oncegrpc: only protocol buffers can be compared and replayed; Skip this method")

// fingerprint returns a request's wire form without its request_id, with fields
// in the order of their numbers and map entries in that of their keys. Its hash
// is stored, so it must never change. Deterministic marshalling does not promise
// that, and puts a field elsewhere in a build that does not know it yet.
func fingerprint(request proto.Message) ([]byte, error) {
	if request == nil {
		return nil, errNotProto
	}
	wire, err := proto.MarshalOptions{Deterministic: true}.Marshal(request)
	if err != nil {
		return nil, err
	}
	message := request.ProtoReflect().Descriptor()
	fields := splitFields(wire)
	if id := requestIDField(message); id != nil {
		fields = slices.DeleteFunc(fields, func(f wireField) bool { return f.number == id.Number() })
	}
	return appendSorted(make([]byte, 0, len(wire)), fields, message, 0), nil
}

type wireField struct {
	number protowire.Number
	whole  []byte
	body   []byte // the end of whole, if the field has a length
}

// splitFields takes a message apart. What does not parse becomes one last field.
func splitFields(wire []byte) (fields []wireField) {
	for len(wire) > 0 {
		number, kind, n := protowire.ConsumeField(wire)
		if n < 0 {
			return append(fields, wireField{number: protowire.MaxValidNumber, whole: wire})
		}
		field := wireField{number: number, whole: wire[:n]}
		if kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(wire)
			field.body, _ = protowire.ConsumeBytes(wire[tag:])
		}
		fields, wire = append(fields, field), wire[n:]
	}
	return fields
}

// appendSorted writes each byte once: sorting changes no message's length.
func appendSorted(out []byte, fields []wireField, message protoreflect.MessageDescriptor, depth int) []byte {
	slices.SortStableFunc(fields, func(a, b wireField) int {
		if a.number == b.number {
			if declared := message.Fields().ByNumber(a.number); declared != nil && declared.IsMap() {
				return bytes.Compare(mapKey(a.body), mapKey(b.body))
			}
		}
		return cmp.Compare(a.number, b.number)
	})

	packed := packedType(fields, message)
	for _, field := range fields {
		var inner protoreflect.MessageDescriptor
		if declared := message.Fields().ByNumber(field.number); declared != nil {
			inner = declared.Message()
		}
		if packed != nil && field.number == anyValue {
			inner = packed
		}
		if inner == nil || depth >= maxDepth {
			out = append(out, field.whole...)
			continue
		}
		out = append(out, field.whole[:len(field.whole)-len(field.body)]...)
		out = appendSorted(out, splitFields(field.body), inner, depth+1)
	}
	return out
}

// mapKey returns the field of a map's entry that holds the key, which encoders write first.
func mapKey(entry []byte) []byte {
	if number, _, n := protowire.ConsumeField(entry); n > 0 && number == 1 {
		return entry[:n]
	}
	return nil
}

// The fields of google.protobuf.Any.
const anyTypeURL, anyValue = 1, 2

// packedType returns the type of the message inside an Any, if this program knows it.
func packedType(sorted []wireField, message protoreflect.MessageDescriptor) protoreflect.MessageDescriptor {
	if message.FullName() != "google.protobuf.Any" || len(sorted) != 2 || sorted[0].number != anyTypeURL {
		return nil
	}
	packed, err := protoregistry.GlobalTypes.FindMessageByURL(string(sorted[0].body))
	if err != nil {
		return nil
	}
	return packed.Descriptor()
}
