package runner

import (
	"log/slog"

	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/observe"
)

var losses = map[health.Loss]struct {
	event observe.EventKind
	text  string
}{
	health.LostData: {observe.DataLost, "onceward: this Redis has restarted or failed over, and may have lost writes; finished actions can happen " +
		"again, earlier tokens are now invalid, and locks and runs wait for one lease"},
	health.Flushed: {observe.Flushed, "onceward: this Redis has been flushed; finished actions can happen again"},
	health.Evicted: {observe.Evicted, "onceward: this Redis is evicting keys; finished actions can happen again"},
}

// announce tells of what a server has forgotten, and of a primary that starts or stops granting without a replica.
func (n *node) announce(state *health.State, loss health.Loss) {
	logger, server := n.runner.config.Logger, slog.String("server", n.options.Addr)
	if lost, ok := losses[loss]; ok {
		n.runner.Notify(observe.Event{Kind: lost.event})
		logger.Warn(lost.text, server)
	}

	kind := observe.ReplicaOnline
	if state.Needed == 0 {
		kind = observe.PrimaryAlone
	}
	if (state.Needed == 0 && !state.Alone()) || state.Refusal(lua.Grant) != nil || state.TrialDue() || kind == n.announced {
		return
	}
	n.runner.Notify(observe.Event{Kind: kind})
	if kind == observe.PrimaryAlone {
		logger.Warn("onceward: this Redis has no replica online that can confirm a write; if it loses its data, actions can happen again", server)
	} else if n.announced != "" {
		logger.Info("onceward: this Redis has a replica online, and grants wait for it", server)
	}
	n.announced = kind
}
