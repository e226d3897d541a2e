package lock

// Lines is how many names l has waiters for.
func (l *Locker) Lines() int {
	l.localQueues.mu.Lock()
	defer l.localQueues.mu.Unlock()
	return len(l.localQueues.byName)
}
