package lua

// The health checks.
var (
	ServerMarker = load("server_marker", Unreplicated, Shape{Keys: 1, Args: 4})
	ServerTrial  = load("server_trial", Grant, Shape{Keys: 1})
)
