package input_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
)

type (
	name   string
	cents  int32
	blob   []byte
	Limit  struct{ Cents int }
	capped struct {
		ID int
		*Limit
	}
	payment struct{ Total big.Int }
)

var east = time.FixedZone("", 3600)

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
	{{struct{ A int }{1}}, {struct{ A, Added int }{A: 1}}, {struct {
		A     int
		Tags  map[string]int
		Lines []int
		Inner struct{ At time.Time }
	}{A: 1, Tags: map[string]int{}, Lines: []int{}, Inner: struct{ At time.Time }{time.Time{}.In(east)}}}},
	{{map[string]int{"A": 1, "Added": 0}}, {struct{ A, Added *int }{new(1), new(0)}}, {struct{ A, Added any }{1, 0}}},
	{{struct{ A, Added *[]int }{Added: new([]int(nil))}}, {struct{ Added *[]int }{&[]int{}}}},
	{{capped{ID: 1}}},
	{{capped{1, &Limit{}}}},
	{{struct{ A []int }{[]int{0}}}},
	{{struct{ A []int }{[]int{0, 0}}}},
	{{struct{ A []struct{ B int } }{make([]struct{ B int }, 1)}}},
	{{map[string]int(nil)}, {map[string]int{}}, {struct{ A int }{}}},
	{{[]int(nil)}, {[]int{}}},
	{{map[int][]int{1: nil}}, {map[int][]int{1: {}}}},
	{{struct{ At time.Time }{time.Unix(1, 0).UTC()}}, {struct{ At *time.Time }{new(time.Unix(1, 0).In(east))}},
		{map[string]any{"At": time.Unix(1, 0).In(east)}}, {struct{ At struct{ time.Time } }{struct{ time.Time }{time.Unix(1, 0).In(east)}}}},
	{{struct{ At time.Time }{time.Unix(3601, 0).UTC()}}},
	{{struct{ At string }{"1970-01-01T01:00:01+01:00"}}},
	{{[]int64{1234567890123456789}}},
	{{[]int64{1234567890123456788}}},
	{{big.NewInt(1999)}, {*big.NewInt(1999)}},
	{{*big.NewInt(2999)}},
	{{payment{*big.NewInt(1999)}}, {&payment{*big.NewInt(1999)}}},
	{{payment{*big.NewInt(2999)}}},
}

func TestInputsAreEqualExactlyWhenTheyMeanTheSame(t *testing.T) {
	rowOf := map[input.Hash]int{{}: -1} // zero stands for no input
	for row, spellings := range inputs {
		for i, values := range spellings {
			hash, err := input.Input{}.With(t.Context(), values...)
			if err != nil {
				t.Fatalf("%#v: %v", values, err)
			}
			if other, known := rowOf[hash.Hash]; known && other != row {
				t.Errorf("%#v has the hash of row %d", values, other)
			} else if !known && i > 0 {
				t.Errorf("%#v differs from %#v", values, spellings[0])
			}
			rowOf[hash.Hash] = row
		}
	}
}

func TestInputsAddUp(t *testing.T) {
	first, _ := input.Input{}.With(t.Context(), "a")
	both, _ := first.With(t.Context(), "b")
	if second, _ := (input.Input{}).With(t.Context(), "b"); both == first || both == second {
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
		if _, err := (input.Input{}).With(t.Context(), "fine", value); !errors.Is(err, errs.ErrInvalidArgument) || !strings.Contains(err.Error(), "value 2") {
			t.Errorf("%T: got %v", value, err)
		}
	}
}
