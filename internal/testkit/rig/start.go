package rig

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// An Option changes what [Start] starts.
type Option func(*plan)

type plan struct {
	args     []string
	replicas int
	tapped   bool
}

// Args passes more arguments to each data server, such as "--maxmemory", "1mb".
func Args(args ...string) Option { return func(p *plan) { p.args = append(p.args, args...) } }

// Replicas sets how many replicas each primary has, in the kinds that have any.
func Replicas(n int) Option { return func(p *plan) { p.replicas = n } }

// Tapped sends replication through each server's [Server.Replication], whichever server is the primary.
func Tapped() Option { return func(p *plan) { p.tapped = true } }

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// Start starts a deployment for this test alone, and stops it when the test ends.
// When it returns, every replica acknowledges writes.
func Start(t testing.TB, kind Kind, options ...Option) *Deployment {
	t.Helper()
	p := &plan{replicas: 1}
	for _, option := range options {
		option(p)
	}
	d := &Deployment{Kind: kind, Prefix: newPrefix(), plan: p}
	switch kind {
	case Miniredis:
		d.Mini = miniredis.RunT(t)
		d.Mini.ClockTTL(true)
		d.Addrs = []string{d.Mini.Addr()}
	case Single:
		d.Addrs = []string{d.addServer(t, p).Addr}
	case Secure:
		d.startSecure(t, p)
	case Replicated:
		d.startReplicated(t, p)
	case Sentinel:
		d.startReplicated(t, p)
		d.startSentinels(t)
	case Cluster:
		p.replicas = 0
		d.startCluster(t, p)
	case ClusterWithReplicas:
		d.startCluster(t, p)
	default:
		t.Fatalf("rig: no deployment of kind %q", kind)
	}
	if p.tapped {
		d.Direct = map[string]string{}
		for _, s := range d.Servers {
			d.Direct[loopback+":"+s.announcedPort] = s.Addr
		}
	}
	return d
}

func (d *Deployment) addServer(t testing.TB, p *plan) *Server {
	t.Helper()
	s := newServer(t, d)
	s.args = slices.Concat([]string{
		"--port", s.port, "--save", "", "--repl-diskless-sync", "yes", "--repl-diskless-sync-delay", "0",
	}, p.args)
	if d.IsCluster() {
		s.args = append(s.args, "--cluster-enabled", "yes", "--cluster-node-timeout", millis(Patience))
	}
	if p.tapped {
		s.tap(t)
	}
	s.Restart(t)
	d.Servers = append(d.Servers, s)
	return s
}

func (d *Deployment) startReplicated(t testing.TB, p *plan) {
	t.Helper()
	primary := d.addServer(t, p)
	for range p.replicas {
		d.addServer(t, p).Do(t, "replicaof", loopback, primary.announcedPort)
	}
	awaitFirstSync(t, primary, p.replicas)
	d.Addrs = []string{primary.Addr}
}

// awaitFirstSync waits for acknowledgements, since a replica is called online
// up to a second before it is sent any write.
func awaitFirstSync(t testing.TB, primary *Server, replicas int) {
	t.Helper()
	ctx := context.Background()
	Eventually(t, "the replicas are online", func() bool { return primary.OnlineReplicas() == replicas })
	Eventually(t, "the replicas acknowledge", func() bool {
		pipe := primary.Client.Pipeline()
		pipe.FlushAll(ctx) // a write that needs no key
		wait := pipe.Do(ctx, "wait", replicas, 100)
		_, err := pipe.Exec(ctx)
		return err == nil && wait.Val() == int64(replicas)
	})
}

func (d *Deployment) startSentinels(t testing.TB) {
	t.Helper()
	const sentinels = 3
	d.Addrs = nil
	for range sentinels {
		s := newServer(t, d)
		s.args = []string{"--sentinel", "--port", s.port}
		s.writeFile(t, configFile, fmt.Appendf(nil,
			"sentinel monitor %[1]s %[2]s %[3]s 2\nsentinel down-after-milliseconds %[1]s %[4]s\nsentinel failover-timeout %[1]s 4000\n",
			MasterName, loopback, d.Servers[0].announcedPort, millis(Patience)))
		s.Restart(t)
		d.Sentinels = append(d.Sentinels, s)
		d.Addrs = append(d.Addrs, s.Addr)
	}
	Eventually(t, "the Sentinels know each other and the replicas", func() bool { return d.sentinelsWatch(d.Servers[0]) })
}
