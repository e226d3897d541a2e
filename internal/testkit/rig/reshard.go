package rig

import (
	"context"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
)

// A Move is a slot on its way from one primary to another, in the steps that redis-cli takes.
type Move struct {
	slot     int
	from, to *Server
}

// Slots lists the hash slots that the server owns.
func (s *Server) Slots(t testing.TB) (slots []int) {
	t.Helper()
	ranges, err := s.Client.ClusterSlots(context.Background()).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS.
	must.OK(t, err)
	id := s.NodeID(t)
	for _, r := range ranges {
		for slot := r.Start; slot <= r.End && r.Nodes[0].ID == id; slot++ {
			slots = append(slots, slot)
		}
	}
	return slots
}

// BeginMove opens a slot's move. From now on its new keys go to the new primary.
func BeginMove(t testing.TB, slot int, from, to *Server) Move {
	t.Helper()
	to.Do(t, "cluster", "setslot", slot, "importing", from.NodeID(t))
	from.Do(t, "cluster", "setslot", slot, "migrating", to.NodeID(t))
	return Move{slot, from, to}
}

// Carry moves up to n keys, and reports whether there were any.
func (m Move) Carry(t testing.TB, n int) bool {
	t.Helper()
	keys, err := m.from.Client.ClusterGetKeysInSlot(context.Background(), m.slot, n).Result()
	must.OK(t, err)
	if len(keys) == 0 {
		return false
	}
	command := []any{"migrate", loopback, m.to.port, "", 0, Patience.Milliseconds(), "keys"}
	for _, key := range keys {
		command = append(command, key)
	}
	m.from.Do(t, command...)
	return true
}

// Finish moves the remaining keys and hands the slot over.
func (m Move) Finish(t testing.TB) {
	t.Helper()
	for more := true; more; {
		more = m.Carry(t, 100)
	}
	owner := m.to.NodeID(t)
	m.to.Do(t, "cluster", "setslot", m.slot, "node", owner)
	m.from.Do(t, "cluster", "setslot", m.slot, "node", owner)
}
