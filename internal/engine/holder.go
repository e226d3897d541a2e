package engine

import (
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/observe"
)

// A RunHolder is a run as its lease sees it.
type RunHolder struct {
	*record.Run
	Engine *Engine
}

// Lost implements lease.Holder.
func (h RunHolder) Lost() {
	h.Engine.Logger.Warn("onceward: a run lost its lease, and its context has been cancelled")
	h.Engine.Notify(observe.RunLeaseLost)
}

// Overdue implements lease.Holder.
func (RunHolder) Overdue() {}
