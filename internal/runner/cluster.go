package runner

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"
)

// detourTries is how many arbitrary keys are tried in search of another primary.
const detourTries = 16

// maxTargets bounds the clients that redirects leave behind as nodes come and go.
const maxTargets = 256

// clusterClient is a *redis.ClusterClient, or a type that embeds one.
type clusterClient interface {
	redis.UniversalClient
	Options() *redis.ClusterOptions
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// A cluster finds the node for a key. The Runner talks to each primary itself,
// because ClusterClient cannot put a WAIT on the connection that wrote.
type cluster struct {
	runner *Runner
	client clusterClient
	nodes  sync.Map // *redis.Client to *node

	mapped  atomic.Bool // client has a slot map, so MasterForKey does no I/O
	mapping singleflight.Group

	enabled atomic.Bool // a server has said that it is part of a Cluster

	mu      sync.Mutex
	targets map[string]*node // of redirects, by address; their clients are ours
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
	n := c.nodeOf(client)
	if n.silent() && c.serversKnowSlots() {
		return c.detour(ctx, n), nil
	}
	return n, nil
}

// detour returns a primary that answers, whose MOVED will name the silent one or
// its successor. A new slot map would be slower: go-redis may ask the silent
// node for it, and wait out its ReadTimeout.
func (c *cluster) detour(ctx context.Context, silent *node) *node {
	for key := range detourTries {
		if client, err := c.client.MasterForKey(ctx, strconv.Itoa(key)); err == nil && !c.nodeOf(client).silent() {
			return c.nodeOf(client)
		}
	}
	return silent
}

// silentAt returns the silent node at addr, if there is one. Only a call that it
// answers ends its silence.
func (c *cluster) silentAt(addr string) *node {
	for _, value := range c.nodes.Range {
		if n, ok := value.(*node); ok && n.silent() && n.client.Options().Addr == addr {
			return n
		}
	}
	return nil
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

func (c *cluster) nodeOf(client *redis.Client) *node {
	n, ok := c.nodes.Load(client)
	if !ok {
		n, _ = c.nodes.LoadOrStore(client, newNode(c.runner, client))
	}
	return n.(*node)
}

// follow aims op at the node that a MOVED or ASK names, and reports whether its
// error was one of those.
func (c *cluster) follow(op *Op) bool {
	addr, moved := redis.IsMovedError(op.err)
	if moved {
		c.client.ReloadState(c.runner.life)
	} else if asked, ok := redis.IsAskError(op.err); ok {
		addr = asked
	} else {
		return false
	}
	op.redirect, op.asking = c.target(addr, op.lane.node), !moved
	return true
}

// target returns a node for addr, with the settings of the node that named it.
// ClusterClient has no way to ask for one, and does not know a primary that is
// receiving its first slot.
func (c *cluster) target(addr string, from *node) *node {
	options := from.spareOptions()
	colon := strings.LastIndexByte(addr, ':')
	host := strings.Trim(addr[:max(colon, 0)], "[]")
	if host == "" { // "where you reached me, on this port"
		host, _, _ = net.SplitHostPort(options.Addr)
	}
	addr = net.JoinHostPort(host, addr[colon+1:])
	if n := c.silentAt(addr); n != nil {
		return n
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.targets[addr] == nil && c.runner.life.Err() == nil {
		options.Addr, options.NodeAddress = addr, addr
		if c.targets == nil || len(c.targets) >= maxTargets {
			c.dropTargetsLocked() // a call that is using one is retried
		}
		c.targets[addr] = newNode(c.runner, c.client.Options().NewClient(options))
	}
	return c.targets[addr]
}

// reload asks for a new slot map, since op's node may have been replaced.
func (c *cluster) reload(op *Op) {
	if op.lane != nil && errors.Is(op.err, redis.ErrClosed) {
		c.nodes.Delete(op.lane.node.client) // go-redis has dropped that node
	}
	c.client.ReloadState(c.runner.life)
}

func (c *cluster) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropTargetsLocked()
}

func (c *cluster) dropTargetsLocked() {
	for _, n := range c.targets {
		_ = n.client.Close() // nothing is left to do with it
	}
	c.targets = make(map[string]*node)
}
