package lua

// The sliding window.
var (
	WindowAllow = load("window_allow", Grant, Shape{Keys: 1, Args: 1, Settings: 3}, "window")
	WindowPeek  = load("window_allow", Unreplicated, WindowAllow.Shape, "window") // given no attempt
	WindowUndo  = load("window_undo", Update, Shape{Keys: 1, Args: 1, Settings: 2}, "window")
	WindowReset = load("window_reset", Update, Shape{Keys: 1, Args: 1, Settings: 1}, "window")
)
