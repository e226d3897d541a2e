package onceward_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

var lookalikes = []onceward.Key{
	{Scope: "a:b", ID: "c"}, {Scope: "a", ID: "b:c"}, {ID: "a:b:c"}, {Scope: "a:b:", ID: "c"}, {Scope: "1:a", ID: "b:c"},
	{Scope: "acme", ID: "x"}, {Scope: "acme", ID: "X"}, {Scope: "Acme", ID: "x"}, {Scope: "acme", ID: "x "},
	{ID: "\u00e9"}, {ID: "e\u0301"}, {ID: "\xff"}, {ID: "\xfe"}, {ID: "\x00"}, {ID: "\r\n"}, {ID: "*"},
	{ID: "{}"}, {Scope: "{a", ID: "}"}, {Scope: "}", ID: "{a}"},
	{Scope: strings.Repeat("s", 1024), ID: strings.Repeat("i", 1024)},
}

func (suite) LookalikeKeysAreDifferentKeys(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	for i, key := range lookalikes {
		a.WantFirst(key, true)
		a.WantRun(key, strconv.Itoa(i))
	}
	for i, key := range lookalikes {
		a.WantFirst(key, false)
		a.WantReplay(key, strconv.Itoa(i))
	}
}

func (suite) GuardsAndRunsAreApart(t *testing.T, d *rig.Deployment) {
	a := fixture.New(t, d)
	a.WantRun(order, "receipt")
	a.WantFirst(order, true)
	must.OK(t, a.Forget(t.Context(), order))
	a.WantReplay(order, "receipt")
}

func (suite) PrefixesAreApart(t *testing.T, d *rig.Deployment) {
	fixture.New(t, d).WantRun(order, "ours")
	fixture.New(t, d, func(c *onceward.Config) { c.Prefix += "other:" }).WantRun(order, "theirs")
}

func TestNewIDIsARandomUUID(t *testing.T) {
	id := onceward.NewID()
	parsed, err := uuid.Parse(id)
	must.OK(t, err)
	fixture.Equal(t, "the version", parsed.Version(), 4)
	fixture.Equal(t, "the next is the same", onceward.NewID() == id, false)
}
