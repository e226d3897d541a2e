package result_test

import (
	"errors"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/result"
)

type receipt struct {
	Note  string
	Lines map[string][]int
}

func FuzzOutcomeIsAValueAFinalErrorOrLost(f *testing.F) {
	for _, stored := range []string{
		"", "v", `v{"Note":"n","Lines":{"a":[1]}}`, `v{"Other":1}`, `v{"Note":1}`, "vnull", "ltoo large", "z1",
		"f", "f\x08declinedby the bank", "f\x09declined", "f\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
	} {
		f.Add(stored)
	}
	codec, _ := result.CodecFor[receipt](nil)
	f.Fuzz(func(t *testing.T, stored string) {
		value, final, err := result.Replay(codec, stored)
		switch {
		case err == nil && final == nil && stored[0] == 'v':
		case !reflect.ValueOf(value).IsZero():
			t.Errorf("got the partial value %+v, with %v", value, err)
		case final != nil && stored[0] == 'f':
		case !errors.Is(err, errs.ErrResultLost):
			t.Errorf("got %v", err)
		}
	})
}

func FuzzOutcomeComesBackTheSameOrNotAtAll(f *testing.F) {
	f.Add("declined", "by the bank")
	f.Add("", "\ufffd <\u2028> \\ufffd")
	f.Add("\xff", "")
	f.Add("", "\xed\xa0\x80")
	codec, _ := result.CodecFor[receipt](nil)
	f.Fuzz(func(t *testing.T, a, b string) {
		final := result.Final{Code: a, Message: b}
		if _, got, _ := result.Split(final.Outcome().String()); *got != final {
			t.Errorf("%q came back as %q", final, got)
		}

		value := receipt{Note: a, Lines: map[string][]int{b: {}}}
		outcome, _ := result.Value(codec, value)
		got, _, err := result.Replay(codec, outcome.String())
		if isText := utf8.ValidString(a) && utf8.ValidString(b); isText != (err == nil) || (isText && !reflect.DeepEqual(got, value)) {
			t.Errorf("%#v came back as %#v, %v", value, got, err)
		}
	})
}
