package rig

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A Shard is a primary and its replicas, as they were at one moment.
type Shard struct {
	Primary  *Server
	Replicas []*Server
}

// Settle waits until the deployment could survive losing any primary: every
// replica has caught up, and the Sentinels or nodes agree on who is who. It
// returns the shard that holds key. Every server must be running.
func (d *Deployment) Settle(t testing.TB, key string) (holder Shard) {
	t.Helper()
	Eventually(t, "the deployment has settled", func() bool {
		shards := d.shards()
		if len(shards)*(1+d.replicasEach()) != len(d.Servers) || slices.ContainsFunc(shards, d.lagging) {
			return false
		}
		if !d.IsCluster() {
			holder = shards[0]
			return d.sentinelsWatch(holder.Primary)
		}
		for _, shard := range shards {
			if shard.Primary.Client.Exists(context.Background(), key).Err() == nil {
				holder = shard
				return d.nodesAgree(len(d.Servers) - len(shards))
			}
		}
		return false
	})
	return holder
}

func (d *Deployment) replicasEach() int {
	if d.Kind == Single || d.Kind == Secure {
		return 0
	}
	return d.plan.replicas
}

func (d *Deployment) shards() (shards []Shard) {
	following := map[string][]*Server{}
	for _, s := range d.Servers {
		port := s.Info("master_port")
		following[port] = append(following[port], s)
	}
	for _, primary := range following[""] {
		shards = append(shards, Shard{primary, following[primary.announcedPort]})
	}
	return shards
}

// lagging reports whether a replica is missing, or lacks something written before the call.
func (d *Deployment) lagging(shard Shard) bool {
	replicas := d.replicasEach()
	if len(shard.Replicas) != replicas || shard.Primary.OnlineReplicas() != replicas {
		return true
	}
	// One that is called online is sent no write until it has first acknowledged.
	if strings.Contains(shard.Primary.Client.Info(context.Background(), "replication").Val(), ",offset=0,") {
		return true
	}
	written := shard.Primary.offset()
	time.Sleep(50 * time.Millisecond)
	return slices.ContainsFunc(shard.Replicas, func(s *Server) bool { return s.offset() < written })
}

func (s *Server) offset() int64 {
	offset, _ := strconv.ParseInt(s.Info("master_repl_offset"), 10, 64)
	return offset
}

func (d *Deployment) sentinelsWatch(primary *Server) bool {
	ctx := context.Background()
	for _, s := range d.Sentinels {
		view := s.sentinel.Master(ctx, MasterName).Val()
		if view["port"] != primary.announcedPort || view["flags"] != "master" || view["num-other-sentinels"] != strconv.Itoa(len(d.Sentinels)-1) {
			return false
		}
		replicas := s.sentinel.Replicas(ctx, MasterName).Val()
		unfit := func(replica map[string]string) bool { return replica["flags"] != "slave" }
		if len(replicas) != d.plan.replicas || slices.ContainsFunc(replicas, unfit) {
			return false
		}
	}
	return true
}

func (d *Deployment) nodesAgree(replicas int) bool {
	ctx := context.Background()
	return !slices.ContainsFunc(d.Servers, func(s *Server) bool {
		nodes := s.Client.ClusterNodes(ctx).Val()
		return strings.Count(nodes, "slave") != replicas || strings.Contains(nodes, "fail") ||
			!strings.Contains(s.Client.ClusterInfo(ctx).Val(), "cluster_state:ok")
	})
}

// FailOver has the Sentinels or the Cluster replace a primary that was killed or
// paused. It returns the promoted replica, and when it was promoted.
//
// Only meanwhile do they act on a second's silence. The rest of the time they
// wait for [Patience], so that a busy machine causes no failover of its own.
func (d *Deployment) FailOver(t testing.TB, shard Shard) (successor *Server, promoted time.Time) {
	t.Helper()
	d.detectAfter(t, time.Second, shard.Primary)
	Eventually(t, "a replica is promoted", func() bool {
		i := slices.IndexFunc(shard.Replicas, func(s *Server) bool { return s.Info("role") == "master" })
		if i >= 0 {
			successor, promoted = shard.Replicas[i], time.Now()
		}
		return i >= 0
	})
	d.detectAfter(t, Patience, shard.Primary)
	return successor, promoted
}

func (d *Deployment) detectAfter(t testing.TB, silence time.Duration, down *Server) {
	t.Helper()
	for _, s := range d.Sentinels {
		s.Do(t, "sentinel", "set", MasterName, "down-after-milliseconds", millis(silence))
	}
	for _, s := range d.Servers {
		if d.IsCluster() && s != down {
			s.Do(t, "config", "set", "cluster-node-timeout", millis(silence))
		}
	}
}

// Rejoin restarts a former primary as a replica of its successor.
func (d *Deployment) Rejoin(t testing.TB, former, successor *Server) {
	t.Helper()
	if former.Replication != nil {
		former.Replication.Cut() // what a stall kept back is lost
		former.Replication.Restore()
	}
	if d.IsCluster() {
		former.Restart(t) // the other nodes tell it
	} else {
		former.Restart(t, "--replicaof", loopback, successor.announcedPort)
	}
}
