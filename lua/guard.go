package lua

// The SETNX guard.
var (
	GuardClaim  = load("guard_claim", Grant, Shape{Keys: 1, Args: 1, Settings: 1}, "tombstones", "guard").with(plainGuard)
	GuardUndo   = load("guard_undo", Update, Shape{Keys: 1, Args: 1}, "tombstones", "guard")
	GuardForget = load("guard_forget", Update, Shape{Keys: 1, Args: 1}, "tombstones", "guard")
	GuardStatus = load("guard_status", Unreplicated, Shape{Keys: 1}, "tombstones", "guard")
)
