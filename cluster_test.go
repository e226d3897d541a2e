package onceward_test

import (
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func isCluster(kind rig.Kind) bool { return kind == rig.Cluster || kind == rig.ClusterWithReplicas }

func TestSuiteOnCluster(t *testing.T) {
	for _, kind := range rig.Kinds() {
		if isCluster(kind) {
			runSuite(t, kind)
		}
	}
}

func TestKeysOfOneScopeSpreadOverTheCluster(t *testing.T) {
	d := rig.Shared(t, rig.Cluster)
	first, err := fixture.New(t, d).FirstEach(t.Context(), numbered(300), time.Hour)
	must.OK(t, err)
	fixture.Equal(t, "any repeat", slices.Contains(first, false), false)

	for i, server := range d.Servers {
		if held := len(server.Client.Keys(t.Context(), d.Prefix+"*").Val()); held < 50 {
			t.Errorf("primary %d holds %d of 300 keys", i, held)
		}
	}
}
