package jsonfit_test

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/jsonfit"
)

type (
	base struct{ ID string }
	tree struct{ Children []*tree }
	Ring struct {
		*Ring
		Size int
	}
	writeOnly struct{ cents int }
	stamped   struct {
		time.Time
		Cents int
	}
	ownStamp stamped
	colour   int
	name     string
)

func (colour) MarshalText() ([]byte, error)      { return []byte("red"), nil }
func (n name) MarshalText() ([]byte, error)      { return []byte(n), nil }
func (w writeOnly) MarshalJSON() ([]byte, error) { return json.Marshal(w.cents) }
func (s ownStamp) MarshalJSON() ([]byte, error)  { return json.Marshal([]any{s.Time, s.Cents}) }

// want checks that err says reason, or is nil if there is none.
func want(t *testing.T, of any, err error, reason string) {
	t.Helper()
	if (err == nil) != (reason == "") || (err != nil && !strings.Contains(err.Error(), reason)) {
		t.Errorf("%T: got %v, want %q", of, err, reason)
	}
}

func TestTypeAcceptsWhatComesBackWhole(t *testing.T) {
	for _, value := range []any{
		0, "", []byte{}, [2]float64{}, struct{}{}, tree{}, json.RawMessage{}, time.Time{}, ownStamp{},
		big.Int{}, struct{ Total [1]big.Int }{}, map[string]*big.Int{}, map[string][]big.Int{},
		map[int]string{}, map[name]int{}, map[netip.Addr]bool{}, map[string]time.Time{},
		struct{ base }{}, struct{ time.Time }{},
		struct {
			Body  string
			Cache func() `json:"-"`
			_     int
		}{},
	} {
		want(t, value, jsonfit.Type(reflect.TypeOf(value)), "")
	}
}

func TestTypeNamesWhatWouldBeLost(t *testing.T) {
	for reason, values := range map[string][]any{
		"unexported field":       {struct{ cents int }{}, []*struct{ cents int }{}, url.URL{}, struct{ *base }{}},
		"interface":              {map[string]any{}, struct{ Err error }{}},
		"no form":                {make(chan int), func() {}, complex(1, 1), map[float64]int{}, map[base]int{}},
		"not unmarshal":          {writeOnly{}, map[colour]int{}},
		"leaves its other":       {stamped{}},
		"second field":           {Ring{}},
		"only through a pointer": {map[string]big.Int{}, map[string]struct{ Total [1]big.Int }{}, map[big.Word]map[int]big.Rat{}},
		`second field named "ID"`: {struct {
			base
			ID int
		}{}},
	} {
		for _, value := range values {
			want(t, value, jsonfit.Type(reflect.TypeOf(value)), reason)
		}
	}
}

func TestValueLooksInsideInterfacesAndStrings(t *testing.T) {
	for reason, values := range map[string][]any{
		"":                       {nil, "\ufffd", []byte{0xff}, writeOnly{}, map[string]any{"a": []any{1, nil, base{}, new(big.Int)}}},
		"not UTF-8":              {"\xff", &base{"\xff"}, struct{ base }{base{"\xff"}}, map[string]int{"\xff": 1}, []any{[1]string{"\xff"}}},
		"unexported field":       {[]any{struct{ cents int }{}}},
		"only through a pointer": {[]any{big.Int{}}, map[string]any{"order": struct{ Total big.Int }{}}},
	} {
		for _, value := range values {
			want(t, value, jsonfit.Value(value), reason)
		}
	}
}
