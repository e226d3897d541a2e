package lua

// LockScripts are the operations on one kind of lock. Each kind has a library that
// says how its holders are stored; the queue and the operations are the same.
type LockScripts struct{ Acquire, Renew, Release, Revoke, Status *Script }

// loadLock is given the library of the holders, and what comes before it to acquire and to release.
func loadLock(holders string, acquire, release []string) *LockScripts {
	return &LockScripts{
		Acquire: load("lock_acquire", Grant, Shape{Keys: 3, Args: 1, Settings: 4}, append(acquire, holders, "queue")...),
		Renew:   load("lock_renew", Update, Shape{Keys: 1, Args: 1, Settings: 2}, holders),
		Release: load("lock_release", Unreplicated, Shape{Keys: 2, Args: 1, Settings: 5}, append(release, holders, "queue")...),
		Revoke:  load("lock_revoke", Update, Shape{Keys: 2, Args: 1}, holders, "queue"),
		Status:  load("lock_status", Unreplicated, Shape{Keys: 2}, holders, "list"),
	}
}

// The kinds of lock.
var (
	Mutex     = loadLock("mutex", []string{"fence", "columns", "mutex_acquire_whole", "whole"}, []string{"columns", "mutex_release_whole", "whole"})
	Semaphore = loadLock("semaphore", []string{"fence"}, nil)
)

// What only a mutex can do.
var (
	LockRestore  = load("lock_restore", Update, Shape{Keys: 2, Args: 1, Settings: 1})
	LockRaise    = load("lock_raise", Update, Shape{Keys: 2, Args: 1, Settings: 2}, "fence")
	LockHandOver = load("lock_hand_over", Update, Shape{Keys: 1, Args: 1, Settings: 1})
	LockResume   = load("lock_resume", Grant, Shape{Keys: 3, Args: 2, Settings: 1}, "fence")
)
