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
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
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
	must.OK(t, err)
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
	must.OK(t, err)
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

// renamed reads itself in the usual way, through a type without its methods.
type renamed struct {
	Amount   int    `json:"amount,omitempty"`
	Currency string `json:"currency"`
}

func (r *renamed) UnmarshalJSON(text []byte) error {
	type plain renamed
	*r = renamed{Currency: "USD"}
	return json.Unmarshal(text, (*plain)(r))
}

// migrated knows its field's former name.
type migrated struct{ Amount int }

func (m *migrated) UnmarshalJSON(text []byte) error {
	var both struct{ Amount, Cents int }
	err := json.Unmarshal(text, &both)
	m.Amount = both.Amount + both.Cents
	return err
}

// opaque has nothing in common with its JSON.
type opaque struct{ units int }

func (o opaque) MarshalJSON() ([]byte, error) { return json.Marshal(map[string]int{"cents": o.units}) }

func (o *opaque) UnmarshalJSON(text []byte) error {
	var fields map[string]int
	err := json.Unmarshal(text, &fields)
	o.units = fields["cents"]
	return err
}

func wantRead[T any](t *testing.T, in *fixture.Instance, stored string, want T) {
	t.Helper()
	if got, err := replayOf[T](t, in, json.RawMessage(stored)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s came back as %#v, %v", stored, got, err)
	}
}

func wantLost[T any](t *testing.T, in *fixture.Instance, stored string) {
	t.Helper()
	if got, err := replayOf[T](t, in, json.RawMessage(stored)); !errors.Is(err, onceward.ErrResultLost) {
		t.Errorf("%s came back as %#v, %v", stored, got, err)
	}
}

func TestFieldThatMayHaveBeenRenamedLosesTheResult(t *testing.T) {
	a := fixture.New(t, rig.Shared(t, rig.Miniredis))
	wantLost[renamed](t, a, `{"cents":4200,"currency":"EUR"}`)
	wantLost[renamed](t, a, `{"amount":4200,"unit":"EUR"}`)
	wantLost[map[string][]*renamed](t, a, `{"a":[{"cents":4200,"currency":"EUR"}]}`)
	wantLost[opaque](t, a, `{"amount":4200}`)
	wantLost[struct {
		Amount int `json:",omitempty"`
	}](t, a, `{"Cents":4200}`)
	wantLost[struct{ Total struct{ Tax, Cents int } }](t, a, `{"Cents":4200,"Total":{"Tax":1}}`)
}

func TestUnknownFieldIsPassedOverWhereNoneCanHaveBeenRenamed(t *testing.T) {
	type line struct {
		Cents int
		Note  string `json:",omitempty"`
	}
	type embedding struct{ line }
	a := fixture.New(t, rig.Shared(t, rig.Miniredis))
	wantRead(t, a, `{"cents":4200,"Tip":5}`, struct{ Cents int }{4200})
	wantRead(t, a, `{"Lines":[{"Cents":1}],"Tip":{"a":[5]}}`, struct{ Lines []line }{[]line{{Cents: 1}}})
	wantRead(t, a, `{"Cents":1,"Note":"n","Tip":5}`, embedding{line{1, "n"}})
	wantRead(t, a, `{"amount":4200,"currency":"EUR","tip":5}`, renamed{4200, "EUR"})
	wantRead(t, a, `{"currency":"EUR"}`, renamed{0, "EUR"})
	wantRead(t, a, `{"Cents":4200}`, migrated{4200})
	wantRead(t, a, `{"cents":0}`, opaque{})
}

func TestRawMessageIsReplayedByteForByte(t *testing.T) {
	type signed struct {
		Payload json.RawMessage
		ByID    map[int]struct{ Parts []*json.RawMessage }
	}
	a := fixture.New(t, rig.Shared(t, rig.Miniredis))
	for _, text := range []string{`{"a": 1,  "b": "<\u0041>"}`, "\n\t[1, {}]\r\n", " 7 ", `"x"`, "[ ]"} {
		raw := json.RawMessage(text)
		wantSameReplay(t, a, raw)
		wantSameReplay(t, a, map[string]json.RawMessage{"<\"": raw, "b": json.RawMessage("1")})
		wantSameReplay(t, a, signed{raw, map[int]struct{ Parts []*json.RawMessage }{7: {[]*json.RawMessage{&raw, nil, &raw}}}})
	}
}
