package lua

// The SETNX guard.
var (
	GuardClaim  = load("guard_claim", Grant, Shape{Keys: 1, Args: 1, Settings: 1}, "tombstones", "guard")
	GuardUndo   = load("guard_undo", Upkeep, Shape{Keys: 1, Args: 1}, "tombstones", "guard")
	GuardForget = load("guard_forget", Upkeep, Shape{Keys: 1, Args: 1}, "tombstones", "guard")
	GuardStatus = load("guard_status", Prompt, Shape{Keys: 1}, "tombstones", "guard")
)
