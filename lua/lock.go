package lua

// Locks. A lock is redsync's: a random value under its name, with an expiry.
var (
	LockAcquire = load("lock_acquire", Grant, 3, 4, "queue")
	LockRenew   = load("lock_renew", Upkeep, 1, 2)
	LockRaise   = load("lock_raise", Upkeep, 2, 3)
	LockRelease = load("lock_release", Prompt, 2, 2, "queue")
	LockLeave   = load("lock_leave", Prompt, 2, 1, "queue")
	LockStatus  = load("lock_status", Prompt, 2, 0)
)
