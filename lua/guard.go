package lua

// The SETNX guard.
var (
	GuardClaim    = load("guard_claim", Grant, 1, 2, "marks", "guard")
	GuardGiveBack = load("guard_give_back", Upkeep, 1, 1, "marks", "guard")
	GuardForget   = load("guard_forget", Upkeep, 1, 1, "marks", "guard")
	GuardStatus   = load("guard_status", Prompt, 1, 0, "marks", "guard")
)
