package keys

import (
	"bytes"
	"strconv"
	"sync"
)

const slotCount = 16384

// LockKeys are the keys behind one lock, all in one Cluster slot.
type LockKeys struct {
	Lock  string
	Queue string
	Fence string // shared by every lock in the slot
}

// ForLock names the keys of a lock. A bare name is its own key. The helpers' tag
// comes from the slot and not from the name, which may hold any braces.
func (n Namer) ForLock(name string, bare bool) LockKeys {
	var buffer [256]byte
	key := buffer[:0]
	if !bare {
		key = append(append(key, n...), Lock...)
	}
	key = append(key, name...)
	tag := append(strconv.AppendInt(append(make([]byte, 0, 12), '{'), int64(slotTags()[Slot(key)]), 10), '}')

	// One allocation, since the queue's key ends with the lock's.
	all := string(n) + string(fence) + string(tag) + string(n) + string(queue) + string(tag) + string(key)
	split := len(n) + len(fence) + len(tag)
	return LockKeys{Lock: all[len(all)-len(key):], Fence: all[:split], Queue: all[split:]}
}

// LockName is the name of the lock at key, which matched Pattern(Lock).
func (n Namer) LockName(key string) string { return key[len(n)+len(Lock):] }

// Slot is the Cluster slot of a key. go-redis does not export its own.
func Slot(key []byte) int {
	if _, rest, found := bytes.Cut(key, []byte("{")); found {
		if tag, _, closed := bytes.Cut(rest, []byte("}")); closed && len(tag) > 0 {
			key = tag
		}
	}
	var crc uint16 // CRC-16/XMODEM, a byte at a time
	for _, b := range key {
		x := crc>>8 ^ uint16(b)
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % slotCount)
}

// slotTags has, for each slot, the lowest number that hashes to it.
var slotTags = sync.OnceValue(func() *[slotCount]int32 {
	var tags [slotCount]int32
	var found [slotCount]bool
	for number, missing := int32(0), slotCount; missing > 0; number++ {
		if s := Slot(strconv.AppendInt(nil, int64(number), 10)); !found[s] {
			tags[s], found[s] = number, true
			missing--
		}
	}
	return &tags
})
