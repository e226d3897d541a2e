package record_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/record"
)

func FuzzReplyIsAStateOrForeign(f *testing.F) {
	const attempt, input, began = "attempt-0001", "input-hash-00001", "1798862400000"
	for _, reply := range []string{
		"", "?", "0 f", "7200000 i", "1 ow1d", "1 ow1d" + attempt + input, "1 ow1d" + attempt + input + `v"receipt"`,
		"1 r" + input + began + "-9000", "1 w" + input + began + "-1", "1 u" + input + began + "0", "1 c" + input + began + "5",
		"1 u" + input + began, "1 z" + input + began + "5", "1 u" + input + "no time at all" + "5", "1 ow2d" + attempt + input + "v1",
	} {
		f.Add(reply)
	}
	f.Fuzz(func(t *testing.T, reply string) {
		seen, _, err := record.ParseStatus(reply)
		switch {
		case err != nil:
			if !errors.Is(err, errs.ErrForeignValue) || seen != (record.Seen{}) {
				t.Errorf("got %+v, %v", seen, err)
			}
		case !strings.ContainsRune("firduc", rune(seen.State)):
			t.Errorf("the state is %q", seen.State)
		case seen.State == record.Done:
			if seen.Outcome == "" || !strings.Contains(reply, " ow1d") || !strings.HasSuffix(reply, string(seen.Input[:])+seen.Outcome) {
				t.Errorf("done, with the input %q and the outcome %q", seen.Input, seen.Outcome)
			}
		case seen.Outcome != "":
			t.Errorf("state %c has the outcome %q", seen.State, seen.Outcome)
		}
	})
}
