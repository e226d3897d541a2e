package call_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/call"
)

type (
	name    string
	cents   int32
	blob    []byte
	payment struct{ Total big.Int }
)

// Each row holds spellings of one input, and no two rows are the same input.
var inputs = [][][]any{
	{{}},
	{{nil}, {(*int)(nil)}},
	{{""}, {[]byte{}}},
	{{"", ""}},
	{{"ab"}, {name("ab")}, {[]byte("ab")}, {blob("ab")}, {new("ab")}},
	{{"AB"}},
	{{"a", "b"}},
	{{"b", "a"}},
	{{"ab", ""}},
	{{"\xff"}},
	{{"\xfe"}},
	{{7}, {int8(7)}, {uint64(7)}, {cents(7)}, {new(7)}},
	{{"7"}},
	{{-1}},
	{{uint64(math.MaxUint64)}},
	{{true}},
	{{time.Unix(1, 0).UTC()}, {time.Unix(1, 0).In(time.FixedZone("", 3600))}},
	{{struct{ A, B int }{1, 2}}, {&struct{ B, A int8 }{2, 1}}, {map[string]any{"A": 1.0, "B": 2}}, {json.RawMessage(`{ "B": 2, "A": 1 }`)}},
	{{[]int64{1234567890123456789}}},
	{{[]int64{1234567890123456788}}},
	{{big.NewInt(1999)}, {*big.NewInt(1999)}},
	{{*big.NewInt(2999)}},
	{{payment{*big.NewInt(1999)}}, {&payment{*big.NewInt(1999)}}},
	{{payment{*big.NewInt(2999)}}},
}

func TestInputsAreEqualExactlyWhenTheyMeanTheSame(t *testing.T) {
	rowOf := map[call.Input]int{{}: -1} // zero stands for no input
	for row, spellings := range inputs {
		for i, values := range spellings {
			hash, err := call.Input{}.With(values...)
			if err != nil {
				t.Fatalf("%#v: %v", values, err)
			}
			if other, known := rowOf[hash]; known && other != row {
				t.Errorf("%#v has the hash of row %d", values, other)
			} else if !known && i > 0 {
				t.Errorf("%#v differs from %#v", values, spellings[0])
			}
			rowOf[hash] = row
		}
	}
}

func TestInputsAddUp(t *testing.T) {
	first, _ := call.Input{}.With("a")
	both, _ := first.With("b")
	if second, _ := (call.Input{}).With("b"); both == first || both == second {
		t.Error("one of two inputs has no effect on the hash")
	}
}

func TestInputThatJSONWouldCutShortIsRefused(t *testing.T) {
	type loop struct{ Next *loop }
	cycle := &loop{}
	cycle.Next = cycle

	for _, value := range []any{
		struct{ cents int }{1}, errors.New("text"), func() {}, math.NaN(), []string{"\xff"}, cycle,
		map[string]big.Int{"total": *big.NewInt(1)}, []any{payment{}},
	} {
		if _, err := (call.Input{}).With("fine", value); !errors.Is(err, call.ErrInvalid) || !strings.Contains(err.Error(), "value 2") {
			t.Errorf("%T: got %v", value, err)
		}
	}
}
