package onceward_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/fixture"
	"github.com/onceward/onceward/internal/rig"
)

// plainText is a codec that stores a string's own bytes.
type plainText struct{}

func (plainText) Marshal(text string) ([]byte, error)   { return []byte(text), nil }
func (plainText) Unmarshal(data []byte) (string, error) { return string(data), nil }

// replayOf stores value under a new key, and returns what a retry gets as a Later.
func replayOf[Later, T any](t *testing.T, in *fixture.Instance, value T) (Later, error) {
	t.Helper()
	key := onceward.Key{ID: onceward.NewID()}
	_, err := onceward.Do(t.Context(), in.Client, key, fixture.Return(value, nil))
	fixture.Must(t, err)
	return onceward.Do(t.Context(), in.Client, key, fixture.Never[Later](t), onceward.WithRerun())
}

func wantSameReplay[T any](t *testing.T, in *fixture.Instance, value T) {
	t.Helper()
	if got, err := replayOf[T](t, in, value); err != nil || !reflect.DeepEqual(got, value) {
		t.Errorf("%#v came back as %#v, %v", value, got, err)
	}
}

func (suite) ReplayEqualsTheFirstAnswer(t *testing.T, d *rig.Deployment) {
	type receipt struct {
		ID    uint64
		Note  string `json:"note"`
		Blob  []byte
		At    time.Time
		Total big.Int
		Lines map[int][]float64
		Raw   json.RawMessage
		Next  *receipt
	}
	a := fixture.New(t, d)
	wantSameReplay(t, a, receipt{
		ID: math.MaxUint64, Note: "<&> \x00 \ufffd 收据", Blob: []byte{0xff, 0}, At: time.Unix(1, 2).UTC(), Total: *big.NewInt(1999),
		Lines: map[int][]float64{-1: {0.1, 1e300}, 2: {}, 3: nil}, Raw: json.RawMessage(`{"b":"<","a":1.0}`),
	})
	wantSameReplay(t, a, struct{}{})
	wantSameReplay(t, a, (*receipt)(nil))
	wantSameReplay(t, a, "")
}

func (suite) RenamedFieldIsResultLost(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	_, err := replayOf[struct{ Amount int }](t, a, struct{ Cents int }{1999})
	fixture.Is(t, err, onceward.ErrResultLost, "Cents")

	_, err = replayOf[struct{ Cents int8 }](t, a, struct{ Cents int }{1999})
	fixture.Is(t, err, onceward.ErrResultLost, "Cents")
	fixture.Equal(t, "the error quotes the result", strings.Contains(err.Error(), "1999"), false)
}

func (suite) AddedFieldStillReplays(t *testing.T, d *rig.Deployment) {
	got, err := replayOf[struct{ Cents, Tip int }](t, fixture.New(t, d), struct{ Cents int }{1999})
	fixture.Must(t, err)
	fixture.Equal(t, "the old field", got.Cents, 1999)
}

func (suite) ValueThatJSONWouldChangeIsResultLost(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	_, err := replayOf[float64](t, a, math.NaN())
	fixture.Is(t, err, onceward.ErrResultLost)
	_, err = replayOf[[]string](t, a, []string{"caf\xe9"})
	fixture.Is(t, err, onceward.ErrResultLost)
}

func (suite) OversizedResultReachesOnlyItsFirstCaller(t *testing.T, d *rig.Deployment) {
	a, k, codec := fixture.New(t, d), numbered(3), onceward.WithCodec(plainText{})
	largest := strings.Repeat("x", 4<<20)
	a.WantRun(k[0], largest, codec)
	a.WantReplay(k[0], largest, codec)

	a.WantRun(k[1], largest+"x", codec)
	a.WantError(k[1], onceward.ErrResultLost, codec, onceward.WithRerun())
	fixture.Is(t, a.StatusOf(k[1]).Err, onceward.ErrResultLost, "4194305 bytes")

	_, err := onceward.Do(t.Context(), a.Client, k[2], fixture.Return("", onceward.Final("long", errors.New(largest))))
	fixture.Equal(t, "the first caller's error is whole", len(err.Error()), len("long: ")+len(largest))
	a.WantError(k[2], onceward.ErrResultLost)
}

func (suite) CodecStoresAnyBytes(t *testing.T, d *rig.Deployment) {
	a, codec := fixture.New(t, d), onceward.WithCodec(plainText{})
	for i, value := range []string{"", "\x00\xff\r\n", "!FOREIGN", "+", "READONLY "} {
		key := numbered(5)[i]
		a.WantRun(key, value, codec)
		a.WantReplay(key, value, codec)
		a.WantError(key, onceward.ErrResultLost) // read as JSON
	}
}
