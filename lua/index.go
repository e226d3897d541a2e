package lua

import (
	"strconv"
	"strings"
)

// What the journal of runs and the index of flows share. Both are sorted sets.
var (
	IndexPage   = load("index_page", Unreplicated, Shape{Keys: 1, Args: 1, Settings: 1}, "list")
	IndexCount  = load("index_count", Unreplicated, Shape{Keys: 1})
	IndexRemove = load("index_remove", Unreplicated, Shape{Keys: 1, Args: 1})
	Flag        = load("flag", Unreplicated, Shape{Keys: 1, Args: 1})
)

// AppendItem adds an item to a list, in the form that list.lua writes.
func AppendItem(list []byte, item string) []byte {
	return append(append(strconv.AppendInt(list, int64(len(item)), 10), ':'), item...)
}

// Items reads a list, as far as it is well formed.
func Items(list string) (items []string) {
	for {
		digits, rest, _ := strings.Cut(list, ":")
		size, err := strconv.Atoi(digits)
		if err != nil || size < 0 || size > len(rest) {
			return items
		}
		items, list = append(items, rest[:size]), rest[size:]
	}
}
