package lua

// The ledger of an unfinished flow. A script with five keys takes those of keys.LedgerKeys, and then its Member.
var (
	FlowOpen     = load("flow_open", Grant, Shape{Keys: 5, Args: 5, Settings: 3}, "list", "flow")
	FlowNote     = load("flow_note", Grant, Shape{Keys: 2, Args: 2}, "list", "flow")
	FlowClose    = load("flow_close", Update, Shape{Keys: 5, Args: 2}, "list", "flow")
	FlowRead     = load("flow_read", Unreplicated, Shape{Keys: 5, Args: 1, Settings: 1}, "list", "flow")
	FlowSchedule = load("flow_schedule", Unreplicated, Shape{Keys: 5, Args: 2}, "list", "flow")
	FlowDue      = load("flow_due", Unreplicated, Shape{Keys: 1, Settings: 2}, "list", "flow")
)
