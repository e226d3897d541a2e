package rig

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
)

// Slots is the number of hash slots in a Cluster.
const Slots = 16384

const clusterPrimaries = 3

func (d *Deployment) startCluster(t testing.TB, p *plan) {
	t.Helper()
	ctx := context.Background()
	for i := range clusterPrimaries * (1 + p.replicas) {
		s := d.addServer(t, p)
		s.Do(t, "cluster", "set-config-epoch", i+1)
		if i < clusterPrimaries {
			must.OK(t, s.Client.ClusterAddSlotsRange(ctx, i*Slots/clusterPrimaries, (i+1)*Slots/clusterPrimaries-1).Err())
		}
		d.Addrs = append(d.Addrs, s.Addr)
	}
	for i, s := range d.Servers {
		s.meet(t, d.Servers[:i])
	}
	d.awaitCluster(t)
	for i, replica := range d.Servers[clusterPrimaries:] {
		replica.Do(t, "cluster", "replicate", d.Servers[i%clusterPrimaries].NodeID(t))
	}
	for _, primary := range d.Servers[:clusterPrimaries] {
		awaitFirstSync(t, primary, p.replicas)
	}
	for _, s := range d.Servers {
		Eventually(t, "every node knows the replicas", func() bool {
			return strings.Count(s.Client.ClusterNodes(ctx).Val(), "slave") == clusterPrimaries*p.replicas
		})
	}
}

// AddPrimary adds a node with no slots to a Cluster. Existing clients are not told of it.
func (d *Deployment) AddPrimary(t testing.TB) *Server {
	t.Helper()
	others := d.Servers
	s := d.addServer(t, d.plan)
	s.meet(t, others)
	d.awaitCluster(t)
	return s
}

// meet introduces s to each of the others, which is quicker than gossip.
func (s *Server) meet(t testing.TB, others []*Server) {
	t.Helper()
	for _, other := range others {
		s.Do(t, "cluster", "meet", loopback, other.announcedPort, other.busPort())
	}
}

func (d *Deployment) awaitCluster(t testing.TB) {
	t.Helper()
	ctx := context.Background()
	for _, s := range d.Servers {
		Eventually(t, "the Cluster has formed", func() bool {
			nodes := s.Client.ClusterNodes(ctx).Val()
			return strings.Count(nodes, " connected") == len(d.Servers) && !strings.Contains(nodes, "handshake") &&
				strings.Contains(s.Client.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
}

func (s *Server) busPort() string {
	port, _ := strconv.Atoi(s.port)
	return strconv.Itoa(port + busOffset)
}

// NodeID returns the server's name within its Cluster.
func (s *Server) NodeID(t testing.TB) string {
	t.Helper()
	id, err := s.Client.ClusterMyID(context.Background()).Result()
	must.OK(t, err)
	return id
}
