package main

import (
	"strings"
	"testing"
)

func TestTally(t *testing.T) {
	const pass = `{"Action":"pass","Package":"p","Test":"A"}` + "\n"
	for name, c := range map[string]struct {
		events, ending string
		ok             bool
	}{
		"all pass":        {pass + `{"Action":"pass","Package":"p"}`, "1 passed, 0 failed\n", true},
		"no test files":   {pass + `{"Action":"skip","Package":"q"}`, "1 passed, 0 failed\n", true},
		"nothing ran":     {"", "0 passed, 0 failed\n", false},
		"a skip":          {pass + `{"Action":"skip","Package":"p","Test":"B"}`, "1 passed, 1 failed\n", false},
		"a broken build":  {pass + `{"Action":"fail","Package":"q"}`, "1 passed, 1 failed\n", false},
		"a failure, once": {`{"Action":"fail","Package":"p","Test":"B"}` + "\n" + `{"Action":"fail","Package":"p"}`, "0 passed, 1 failed\n", false},
		"a test cut short": {
			`{"Action":"output","Package":"p","Test":"B","Output":"timed out\n"}` + "\n" + `{"Action":"fail","Package":"p"}`,
			"timed out\n0 passed, 1 failed\n", false,
		},
	} {
		var out strings.Builder
		if ok := run(strings.NewReader(c.events), &out); ok != c.ok || !strings.HasSuffix(out.String(), c.ending) {
			t.Errorf("%s: got %v and %q, want %v and %q", name, ok, &out, c.ok, c.ending)
		}
	}
}
