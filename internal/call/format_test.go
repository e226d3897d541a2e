package call_test

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/call"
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
		"two options":      {{"a"}, {"b"}},
	}
	stored, err := os.ReadFile("testdata/v1/inputs.txt")
	if err != nil {
		t.Fatal(err)
	}
	for name, each := range options {
		var hash call.Input
		for _, values := range each {
			if hash, err = hash.With(values...); err != nil {
				t.Fatal(err)
			}
		}
		if line := hex.EncodeToString(hash[:]) + " " + name + "\n"; !strings.Contains(string(stored), line) {
			t.Errorf("not as stored: %s", line)
		}
	}
}
