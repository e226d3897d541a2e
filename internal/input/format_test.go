package input_test

import (
	"encoding/hex"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/input"
)

// The hashes are stored with records, so a change here would turn the retries
// that straddle an upgrade into mismatches.
func TestInputHashesAreThoseOfVersion1(t *testing.T) {
	type cart struct {
		Note  string `json:"note"`
		Items []string
	}
	options := map[string][][]any{
		"nothing":          {{}},
		"nil":              {{nil}},
		"text and integer": {{"order-1", 1999}},
		"bytes":            {{[]byte{0, 0xff}}},
		"negative":         {{-1}},
		"bool":             {{true}},
		"time":             {{time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC)}},
		"struct":           {{cart{"x", []string{"a", "b"}}}},
		"numbers":          {{19.99, []any{100, -0.5, uint64(1234567890123456789)}}},
		"escapes":          {{map[string]string{"é": "<\"\n\u2028>"}}},
		"zero fields":      {{"a"}, {cart{}}},
		"time zone":        {{[]time.Time{time.Unix(1, 0).In(east)}}, {"b"}},
		"nil map":          {{map[string]int(nil)}},
		"two options":      {{"a"}, {"b"}},
	}
	stored, err := os.ReadFile("testdata/v1/inputs.txt")
	if err != nil {
		t.Fatal(err)
	}
	for name, each := range options {
		var hash input.Input
		for _, values := range each {
			if hash, err = hash.With(t.Context(), values...); err != nil {
				t.Fatal(err)
			}
		}
		line := regexp.MustCompile("(?m)^(\\w+) " + name + "$").FindSubmatch(stored)
		if want, _ := hex.DecodeString(string(line[1])); !hash.Matches(input.Hash(want)) {
			t.Errorf("%s: %x does not match what is stored", name, hash.Hash)
		}
	}
}
