package keys

import (
	"strconv"
	"strings"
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
	key := name
	if !bare {
		key = string(n) + string(Lock) + name
	}
	tag := slotTags()[Slot(key)]
	both := string(n) + string(fence) + tag + string(n) + string(queue) + tag + key
	split := len(n) + len(fence) + len(tag)
	return LockKeys{Lock: key, Fence: both[:split], Queue: both[split:]}
}

// LockName is the name of the lock at key, which matched Pattern(Lock).
func (n Namer) LockName(key string) string { return key[len(n)+len(Lock):] }

// Slot is the Cluster slot of a key. go-redis does not export its own.
func Slot(key string) int {
	if _, rest, found := strings.Cut(key, "{"); found {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16 // CRC-16/XMODEM, a byte at a time
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % slotCount)
}

// slotTags has, for each slot, the lowest number that hashes to it, in braces.
var slotTags = sync.OnceValue(func() *[slotCount]string {
	var tags [slotCount]string
	for number, missing := 0, slotCount; missing > 0; number++ {
		text := strconv.Itoa(number)
		if slot := Slot(text); tags[slot] == "" {
			tags[slot] = "{" + text + "}"
			missing--
		}
	}
	return &tags
})
