package lua

// The SETNX guard.
var (
	GuardClaim    = load("guard_claim", Grant, Shape{Keys: 1, Args: 1, Settings: 1}, "marks", "guard")
	GuardGiveBack = load("guard_give_back", Upkeep, Shape{Keys: 1, Args: 1}, "marks", "guard")
	GuardForget   = load("guard_forget", Upkeep, Shape{Keys: 1, Args: 1}, "marks", "guard")
	GuardStatus   = load("guard_status", Prompt, Shape{Keys: 1}, "marks", "guard")
)
