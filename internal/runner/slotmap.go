package runner

import (
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/info"
)

// A ClusterClient can take its slot map from a function, to spread keys over plain
// servers or to follow Sentinel. Such a server takes any key that it is sent, and
// does not learn of its own replacement as a Cluster's node does.

// serversKnowSlots reports whether the servers are sure to be a Redis Cluster.
func (c *cluster) serversKnowSlots() bool {
	return c.client.Options().ClusterSlots == nil || c.enabled.Load()
}

// askMode has pipe ask whether the servers are a Cluster, if that is not known, and
// returns what to call once it has run. c may be nil.
func (c *cluster) askMode(pipe redis.Pipeliner) (note func()) {
	if c == nil || c.serversKnowSlots() {
		return func() {}
	}
	mode := pipe.Info(c.runner.life, "cluster")
	return func() {
		if info.Text(mode.Val()).Field("cluster_enabled") == "1" {
			c.enabled.Store(true)
		}
	}
}

// stillMaps asks the map's function, if c has one, whether n is still a primary.
func (c *cluster) stillMaps(n *node) error {
	if c == nil || c.serversKnowSlots() {
		return nil
	}
	slots, err := c.client.Options().ClusterSlots(c.runner.life)
	ledByN := func(s redis.ClusterSlot) bool {
		return len(s.Nodes) > 0 && s.Nodes[0].Addr == n.client.Options().NodeAddress
	}
	if err == nil && !slices.ContainsFunc(slots, ledByN) {
		return errReplaced
	}
	return err
}

// expects reports whether a new node that has replaced the primary with that id is
// sure to be the primary: a Cluster says so, or c knew the predecessor. c may be nil.
func (c *cluster) expects(predecessor string) bool {
	if c == nil {
		return false
	}
	for _, value := range c.nodes.Range {
		if n, ok := value.(*node); ok && n.health.Load().id == predecessor {
			return true
		}
	}
	return c.serversKnowSlots()
}
