package rig

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/testkit/must"
)

// Kind names a shape of deployment.
type Kind string

// The kinds of deployment.
const (
	Miniredis           Kind = "miniredis"        // in this process; keys expire by the clock
	Single              Kind = "single"           // one real server
	Replicated          Kind = "replicated"       // a primary and a replica, with no failover
	Sentinel            Kind = "sentinel"         // a primary, a replica and three Sentinels
	Cluster             Kind = "cluster"          // three primaries
	ClusterWithReplicas Kind = "cluster-replicas" // three primaries with a replica each
	Secure              Kind = "tls"              // one server, over TLS, as a user limited to ACL
)

// MasterName is the name under which the Sentinels know their primary.
const MasterName = "primary"

// A Deployment is a running Redis, and the way to reach it.
type Deployment struct {
	Kind   Kind
	Prefix string   // unique to this test; start every key with it
	Addrs  []string // what a client is given: servers, or Sentinels
	CA     []byte   // the certificate of a Secure deployment, in PEM

	// Direct maps the address that a [Tapped] server announces to its own, so that clients skip the tap.
	Direct map[string]string

	// These are not handed to a child process.
	Servers   []*Server            `json:"-"` // those that began as primaries come first
	Sentinels []*Server            `json:"-"`
	Mini      *miniredis.Miniredis `json:"-"`

	plan *plan
}

// A Tweak changes a client's options.
type Tweak = func(*redis.UniversalOptions)

func newPrefix() string { return "onceward:" + rand.Text()[:8] + ":" }

// IsCluster reports whether d is a Redis Cluster.
func (d *Deployment) IsCluster() bool { return d.Kind == Cluster || d.Kind == ClusterWithReplicas }

// Client returns a new go-redis client with default options, closed when the test ends.
func (d *Deployment) Client(t testing.TB, tweaks ...Tweak) redis.UniversalClient {
	client := d.NewClient(tweaks...)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Admin is like Client, but no ACL limits it. Use it to plant or inspect keys.
func (d *Deployment) Admin(t testing.TB) redis.UniversalClient { return d.Client(t, d.AsAdmin) }

// NewClient is like Client, for a child process. The caller closes it.
func (d *Deployment) NewClient(tweaks ...Tweak) redis.UniversalClient {
	options := &redis.UniversalOptions{Addrs: slices.Clone(d.Addrs), IsClusterMode: d.IsCluster(), Protocol: 3, Dialer: d.dial}
	if os.Getenv("ONCEWARD_TEST_RESP") == "2" {
		options.Protocol = 2
	}
	if d.Kind == Sentinel {
		options.MasterName = MasterName
	}
	if d.Kind == Secure {
		options.Username, options.Password = limitedUser, limitedPassword
	}
	for _, tweak := range tweaks {
		tweak(options)
	}
	return redis.NewUniversalClient(options)
}

// AsAdmin is the [Tweak] that frees a client from the ACL.
func (d *Deployment) AsAdmin(options *redis.UniversalOptions) {
	if d.Kind == Secure {
		options.Username, options.Password = "", adminPassword
	}
}

func (d *Deployment) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if direct, tapped := d.Direct[addr]; tapped {
		conn, err := new(net.Dialer).DialContext(ctx, network, direct)
		if err != nil {
			return nil, err
		}
		return divertedConn{conn.(*net.TCPConn), net.TCPAddrFromAddrPort(netip.MustParseAddrPort(addr))}, nil
	}
	if d.CA == nil {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(d.CA)
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	return dialer.DialContext(ctx, network, addr)
}

// divertedConn shows the address that was dialled, by which a Sentinel client
// tells its connections to an old primary.
type divertedConn struct {
	*net.TCPConn
	dialled net.Addr
}

func (c divertedConn) RemoteAddr() net.Addr { return c.dialled }

// Keys lists, in order, the keys on every primary whose names contain d.Prefix, but for
// the markers of the health checks.
func (d *Deployment) Keys(t testing.TB) []string {
	t.Helper()
	return slices.DeleteFunc(d.keysWhere(t, func(int64) bool { return true }), func(key string) bool { return strings.HasPrefix(key, d.Prefix+"server:") })
}

// CheckExpiry fails the test if any of [Deployment.Keys] has no expiry.
func (d *Deployment) CheckExpiry(t testing.TB) {
	t.Helper()
	if keys := d.keysWhere(t, func(ttl int64) bool { return ttl == -1 }); len(keys) > 0 {
		t.Errorf("%d keys have no expiry, among them %q", len(keys), keys[0])
	}
}

func (d *Deployment) keysWhere(t testing.TB, wanted func(pttl int64) bool) []string {
	t.Helper()
	var mu sync.Mutex
	var found []string
	collect := func(ctx context.Context, node *redis.Client) error {
		keys, err := node.Keys(ctx, "*"+d.Prefix+"*").Result()
		if err != nil {
			return err
		}
		pipe := node.Pipeline()
		ttls := make([]*redis.Cmd, len(keys))
		for i, key := range keys {
			ttls[i] = pipe.Do(ctx, "pttl", key)
		}
		_, err = pipe.Exec(ctx)
		mu.Lock()
		defer mu.Unlock()
		for i, key := range keys {
			if ttl, _ := ttls[i].Int64(); wanted(ttl) {
				found = append(found, key)
			}
		}
		return err
	}
	admin := d.NewClient(d.AsAdmin, func(o *redis.UniversalOptions) { o.ReadTimeout = Patience })
	defer admin.Close()
	switch admin := admin.(type) {
	case *redis.ClusterClient:
		must.OK(t, admin.ForEachMaster(context.Background(), collect))
	case *redis.Client:
		must.OK(t, collect(context.Background(), admin))
	}
	slices.Sort(found)
	return found
}
