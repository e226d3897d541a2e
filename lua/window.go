package lua

// The sliding window.
var (
	WindowAllow    = load("window_allow", Grant, 1, 4, "window")
	WindowGiveBack = load("window_give_back", Upkeep, 1, 2, "window")
	WindowReset    = load("window_reset", Upkeep, 1, 2, "window")
)
