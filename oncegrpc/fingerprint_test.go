package oncegrpc

import (
	"bytes"
	"encoding/hex"
	"slices"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"
)

func hexPrint(t *testing.T, request proto.Message) string {
	t.Helper()
	content, err := fingerprint(request)
	if err != nil {
		t.Fatal(err)
	}
	return hex.EncodeToString(content)
}

// packing returns a request that holds an ErrorInfo with exactly these bytes.
func packing(wire ...string) proto.Message {
	packed := &anypb.Any{TypeUrl: "x/google.rpc.ErrorInfo"}
	for _, field := range wire {
		packed.Value = append(packed.Value, field...)
	}
	return &spb.Status{Details: []*anypb.Any{packed}}
}

const (
	reasonField = "\x0a\x01r"
	entryA      = "\x1a\x06\x0a\x01a\x12\x011"
	entryB      = "\x1a\x06\x0a\x01b\x12\x012"
)

func TestFingerprintNeverChanges(t *testing.T) {
	for want, request := range map[string]proto.Message{
		"120178":                                 &errdetails.RequestInfo{RequestId: "left out", ServingData: "x"},
		"0a01721a060a01611201311a060a0162120132": &errdetails.ErrorInfo{Reason: "r", Metadata: map[string]string{"b": "2", "a": "1"}},
		"1a2d0a16782f676f6f676c652e7270632e4572726f72496e666f12130a01721a060a01611201311a060a0162120132": packing(entryB, reasonField, entryA),
	} {
		if got := hexPrint(t, request); got != want {
			t.Errorf("%v has the fingerprint %s, want %s", request, got, want)
		}
	}
}

func TestFingerprintIgnoresOrderOnlyWhereItMeansNothing(t *testing.T) {
	if hexPrint(t, packing(reasonField, entryA, entryB)) != hexPrint(t, packing(entryB, entryA, reasonField)) {
		t.Error("the order of fields and map entries inside an Any counts")
	}
	list := func(names ...string) proto.Message { return &descriptorpb.FileDescriptorProto{Dependency: names} }
	if hexPrint(t, list("a", "b")) == hexPrint(t, list("b", "a")) {
		t.Error("the order of a list does not count")
	}
}

func TestBuildThatLacksAFieldHasTheSameFingerprint(t *testing.T) {
	older := &errdetails.ErrorInfo{Domain: "d"}
	older.ProtoReflect().SetUnknown([]byte(reasonField))
	if hexPrint(t, older) != hexPrint(t, &errdetails.ErrorInfo{Reason: "r", Domain: "d"}) {
		t.Error("a retry would be refused during a rolling deploy")
	}
}

func TestDeeplyPackedRequestIsComparedWhole(t *testing.T) {
	nest := func(text string) string {
		packed := &anypb.Any{TypeUrl: "x/unknown", Value: []byte(text)}
		for range 3 * maxDepth {
			packed, _ = anypb.New(packed)
		}
		return hexPrint(t, packed)
	}
	if nest("a") == nest("b") {
		t.Error("what lies deepest does not count")
	}
}

// Whatever an Any holds, its bytes are moved, and none is dropped or made up.
func FuzzFingerprint(f *testing.F) {
	f.Add([]byte(entryB + reasonField + entryA))
	f.Add([]byte("\x1a\x7f\x0a"))
	f.Add([]byte("\x1b\x08\x01\x1c\x18\x05\x1a\x00"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		unknown := new(emptypb.Empty)
		unknown.ProtoReflect().SetUnknown(wire)
		for _, request := range []proto.Message{packing(string(wire)), unknown} {
			plain, _ := proto.Marshal(request)
			content, err := fingerprint(request)
			slices.Sort(plain)
			slices.Sort(content)
			if err != nil || !bytes.Equal(plain, content) {
				t.Errorf("the bytes %x became %x, %v", plain, content, err)
			}
		}
	})
}
