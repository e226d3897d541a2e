package keys_test

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/keys"
)

var kinds = []keys.Kind{keys.Guard, keys.Run, keys.Token, keys.TokenCount, keys.Window}

// A name that parses back is shared by no other scope, ID or kind.
func FuzzNameParsesBackAsItsOwnKindOnly(f *testing.F) {
	f.Add("onceward:", "a:b", "c")
	f.Add("", "", "")
	f.Add("run:", "1:a", "guard:0::\xff")
	f.Fuzz(func(t *testing.T, prefix, scope, id string) {
		namer := keys.Namer(prefix)
		for _, kind := range kinds {
			for _, asked := range kinds {
				gotScope, gotID, ok := namer.Parse(asked, namer.Key(kind, scope, id))
				if ok != (asked == kind) || (ok && (gotScope != scope || gotID != id)) {
					t.Errorf("a %s key, read as a %s key, is %q, %q, %v", kind, asked, gotScope, gotID, ok)
				}
			}
		}
	})
}

func FuzzOnlyOurOwnNamesParse(f *testing.F) {
	for _, name := range []string{
		"", "onceward:run:4:shop:1", "4:shop:1", "onceward:run:04:shop:1", "onceward:run:+4:shop:1", "onceward:run:-1::",
		"onceward:run:4:shop", "onceward:run:4:shop-1", "onceward:run:99999999999999999999:a:b",
	} {
		f.Add(name)
	}
	const namer = keys.Namer("onceward:")
	f.Fuzz(func(t *testing.T, name string) {
		scope, id, ok := namer.Parse(keys.Run, name)
		if ok && (namer.Key(keys.Run, scope, id) != name || !strings.HasPrefix(name, "onceward:run:")) {
			t.Errorf("it is read as %q, %q", scope, id)
		}
	})
}
