package lua

// Locks. A lock is redsync's: a random value under its name, with an expiry.
var (
	LockAcquire = load("lock_acquire", Grant, Shape{Keys: 3, Args: 1, Settings: 3}, "fence", "queue")
	LockRenew   = load("lock_renew", Update, Shape{Keys: 1, Args: 1, Settings: 1})
	LockRestore = load("lock_restore", Update, Shape{Keys: 2, Args: 1, Settings: 1})
	LockRaise   = load("lock_raise", Update, Shape{Keys: 2, Args: 1, Settings: 2}, "fence")
	LockRelease = load("lock_release", Unreplicated, Shape{Keys: 2, Args: 1, Settings: 3}, "queue")
	LockStatus  = load("lock_status", Unreplicated, Shape{Keys: 2})
)
