package lock

// Lines is how many names l has waiters for.
func (l *Locker) Lines() int {
	l.lines.mu.Lock()
	defer l.lines.mu.Unlock()
	return len(l.lines.byName)
}
