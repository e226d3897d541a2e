package runner

import (
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/lua"
)

// confirm fails the operations whose change a failover could still forget, or
// that a server granted which turns out to be unsafe. If it may no longer be the
// primary, they all fail: its "no" may be about what only its successor has.
func (n *node) confirm(ops []*Op, class lua.Class, before *health, wait *redis.IntCmd, look *look) {
	err := n.unconfirmed(class, before, wait, look)
	if err == nil {
		return
	}
	outdated := fromFormerPrimary(err) || errors.Is(err, errReplicasChange) || errors.Is(err, errTooFewReplicas)
	for _, op := range ops {
		if op.needsReplica() || (outdated && op.err == nil) {
			// Even a refused grant can leave something behind, such as a place in a queue.
			op.err, op.unanswered = err, class == lua.Grant || op.changed()
		}
	}
	if fromFormerPrimary(err) {
		n.hangUp()
	}
}

func (n *node) unconfirmed(class lua.Class, before *health, wait *redis.IntCmd, look *look) error {
	confirmed := 0
	if wait != nil {
		replicas, err := wait.Result()
		if err != nil {
			n.distrust()
			return err
		}
		confirmed = int(replicas)
	}

	after, err := before, error(nil)
	if look != nil {
		after, err = n.learn(look)
	} else if wait != nil && confirmed < before.needed {
		after, err = n.probe()
	}
	if err == nil {
		err = after.refusal(class)
	}
	switch {
	case err != nil || class == lua.Prompt:
		return err
	case confirmed >= max(before.needed, after.needed):
		// Both count: after may describe the server that has replaced this one.
		return nil
	case after.online < n.runner.config.MinReplicas:
		return errTooFewReplicas
	case wait != nil && after.online >= before.needed && after.id == before.id:
		return errReplicaLate
	}
	return errReplicasChange
}
