package keys

import (
	"bytes"
	"strconv"
	"sync"
)

const slotCount = 16384

// appendSlotTag appends a hash tag that puts a key in the same slot as key.
func appendSlotTag(dst, key []byte) []byte {
	return append(strconv.AppendInt(append(dst, '{'), int64(slotTags()[Slot(key)]), 10), '}')
}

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
