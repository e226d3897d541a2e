package onceward_test

import (
	"reflect"
	"strconv"
	"testing"

	"go.uber.org/goleak"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m, func() error { return goleak.Find() }) }

// suite's methods are the tests that must pass on every kind of deployment.
type suite struct{}

func TestSuite(t *testing.T) {
	for _, kind := range rig.Kinds() {
		if !isCluster(kind) {
			runSuite(t, kind)
		}
	}
}

func runSuite(t *testing.T, kind rig.Kind) {
	t.Run(string(kind), func(t *testing.T) {
		for method, bound := range reflect.ValueOf(suite{}).Methods() {
			t.Run(method.Name, func(t *testing.T) {
				t.Parallel()
				bound.Interface().(func(*testing.T, *rig.Deployment))(t, rig.Shared(t, kind))
			})
		}
	})
}

// order is the key of tests that need only one. Each test has a prefix of its own.
var order = onceward.Key{Scope: "shop", ID: "order-1"}

func numbered(n int) []onceward.Key {
	keys := make([]onceward.Key, n)
	for i := range keys {
		keys[i] = onceward.Key{Scope: "shop", ID: strconv.Itoa(i)}
	}
	return keys
}
