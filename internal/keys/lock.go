package keys

// LockKeys are the keys behind one lock, all in one Cluster slot.
type LockKeys struct {
	Lock  string
	Queue string
	Fence string // shared by every lock in the slot
}

// ForLock names the keys of a lock of some kind. With no kind the name is bare, and its own key. The helpers' tag
// comes from the slot and not from the name, which may hold any braces.
func (n Namer) ForLock(kind Kind, name string) LockKeys {
	var buffer [256]byte
	key := buffer[:0]
	if kind != "" {
		key = append(append(key, n...), kind...)
	}
	key = append(key, name...)
	tag := appendSlotTag(make([]byte, 0, 12), key)

	// One allocation, since the queue's key ends with the lock's.
	all := string(n) + string(fence) + string(tag) + string(n) + string(queue) + string(tag) + string(key)
	split := len(n) + len(fence) + len(tag)
	return LockKeys{Lock: all[len(all)-len(key):], Fence: all[:split], Queue: all[split:]}
}

// LockName is the name of the lock at key, which matched Pattern(kind).
func (n Namer) LockName(kind Kind, key string) string { return key[len(n)+len(kind):] }
