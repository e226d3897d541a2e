package runner

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/rediserr"
)

const (
	// detourTries is how many arbitrary keys are tried in search of another primary.
	detourTries = 16

	// markerTries is enough to find a key for any node that has a thousandth of the slots.
	markerTries = 1 << 14

	forgetNodeAfter = time.Hour
)

// clusterClient is a *redis.ClusterClient, or a type that embeds one.
type clusterClient interface {
	Options() *redis.ClusterOptions
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// A cluster finds the node for a key, by the ClusterClient's slot map. The Runner talks to each
// primary itself, because ClusterClient cannot put a WAIT on the connection that wrote.
//
// A ClusterClient can take its map from a function, to spread keys over plain servers or to
// follow Sentinel. Such a server takes any key, and does not learn of its own replacement.
type cluster struct {
	runner *Runner
	client clusterClient
	nodes  sync.Map // address to *node

	mapped  atomic.Bool // client has a slot map, so MasterForKey does no I/O
	mapping singleflight.Group
	enabled atomic.Bool // a server has said that it is part of a Cluster
}

func (c *cluster) nodeForKey(ctx context.Context, key string) (*node, error) {
	if !c.mapped.Load() {
		if err := c.awaitSlotMap(ctx, key); err != nil {
			return nil, err
		}
	}
	client, err := c.client.MasterForKey(ctx, key)
	if err != nil {
		return nil, err
	}
	n := c.nodeAt(client.Options())
	if n.silent() && c.serversKnowSlots() {
		return c.detour(ctx, n), nil
	}
	return n, nil
}

// awaitSlotMap reads the first map on another goroutine, which ctx can walk away from.
func (c *cluster) awaitSlotMap(ctx context.Context, key string) error {
	select {
	case loaded := <-c.mapping.DoChan("", func() (any, error) { return c.client.MasterForKey(c.runner.life, key) }):
		if loaded.Err == nil {
			c.mapped.Store(true)
		}
		return loaded.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *cluster) nodeAt(options *redis.Options) *node {
	if n, ok := c.nodes.Load(options.Addr); ok {
		return n.(*node)
	}
	for n := range c.all { // nodes come and go
		if last := n.lastUsed.Load(); last != 0 && n.busy.Load() == 0 && time.Since(time.Unix(0, last)) > forgetNodeAfter {
			c.nodes.Delete(n.options.Addr)
			n.closeConns(nil)
		}
	}
	n, _ := c.nodes.LoadOrStore(options.Addr, newNode(c.runner, *options))
	return n.(*node)
}

func (c *cluster) all(yield func(*node) bool) {
	c.nodes.Range(func(_, n any) bool { return yield(n.(*node)) })
}

// detour returns a primary that answers, whose MOVED will name the silent one or
// its successor. A new slot map would be slower: go-redis may ask the silent
// node for it, and wait out its ReadTimeout.
func (c *cluster) detour(ctx context.Context, silent *node) *node {
	for key := range detourTries {
		if client, err := c.client.MasterForKey(ctx, strconv.Itoa(key)); err == nil && !c.nodeAt(client.Options()).silent() {
			return c.nodeAt(client.Options())
		}
	}
	return silent
}

// follow aims op at the node that its MOVED or ASK names, with the settings of the node that
// said so. ClusterClient does not know a primary that is receiving its first slot.
func (c *cluster) follow(op *Op, kind rediserr.Kind) {
	text, options := op.err.Error(), op.queue.node.options
	addr := text[strings.LastIndexByte(text, ' ')+1:]
	colon := strings.LastIndexByte(addr, ':')
	host := strings.Trim(addr[:max(colon, 0)], "[]")
	if host == "" { // "where you reached me, on this port"
		host, _, _ = net.SplitHostPort(options.Addr)
	}
	options.Addr = net.JoinHostPort(host, addr[colon+1:])
	options.NodeAddress = options.Addr
	if op.redirect, op.asking = c.nodeAt(&options), kind == rediserr.Ask; !op.asking {
		c.client.ReloadState(c.runner.life)
	}
}

// tag returns the first number whose marker the slot map gives to n, so that all Clients choose
// the same. If there is none, the server answers MOVED, and is used without a marker or a journal.
func (n *node) tag() int {
	if c := n.runner.cluster; c != nil {
		for number := range markerTries {
			client, err := c.client.MasterForKey(c.runner.life, c.runner.config.Keys.Marker(number))
			if err != nil || client.Options().Addr == n.options.Addr {
				return number
			}
		}
	}
	return 0
}

// serversKnowSlots reports whether the servers are sure to be a Redis Cluster.
func (c *cluster) serversKnowSlots() bool {
	return c.client.Options().ClusterSlots == nil || c.enabled.Load()
}

// noteMode is told whether a server is in cluster mode, and returns serversKnowSlots.
func (c *cluster) noteMode(clustered bool) bool {
	if clustered {
		c.enabled.Store(true)
	}
	return c.serversKnowSlots()
}

// stillMaps asks the map's function, if c has one, whether n is still a primary. c may be nil.
func (c *cluster) stillMaps(n *node) error {
	if c == nil || c.serversKnowSlots() {
		return nil
	}
	slots, err := c.client.Options().ClusterSlots(c.runner.life)
	ledByN := func(s redis.ClusterSlot) bool { return len(s.Nodes) > 0 && s.Nodes[0].Addr == n.options.NodeAddress }
	if err == nil && !slices.ContainsFunc(slots, ledByN) {
		return health.ErrReplaced
	}
	return err
}

// stateOf returns what was last believed of the primary with a replication ID, or nil. c may be nil.
func (c *cluster) stateOf(id string) *health.State {
	if c != nil && id != "" {
		for n := range c.all {
			if state := n.view.Load().State; state.ID() == id {
				return state
			}
		}
	}
	return nil
}
