package lock

import (
	"container/list"
	"sync"
)

// localQueues has the callers of one Locker that are waiting, by name and in order of
// arrival. The first for a name polls, which also shows Redis that the Client is alive.
// The others cost nothing until they are woken.
type localQueues struct {
	mu     sync.Mutex
	byName map[string]*list.List // of chan struct{}, closed for the first
}

func (ls *localQueues) has(name string) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byName[name] != nil
}

// join returns a channel that closes when the caller is first in line.
func (ls *localQueues) join(name string) (first <-chan struct{}, leave func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byName == nil {
		ls.byName = make(map[string]*list.List)
	}
	turn := make(chan struct{})
	if ls.byName[name] == nil {
		ls.byName[name] = list.New()
		close(turn)
	}
	spot := ls.byName[name].PushBack(turn)
	return turn, func() { ls.leave(name, spot) }
}

func (ls *localQueues) leave(name string, spot *list.Element) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	line := ls.byName[name]
	if next := spot.Next(); next != nil && spot == line.Front() {
		close(next.Value.(chan struct{}))
	}
	if line.Remove(spot); line.Len() == 0 {
		delete(ls.byName, name)
	}
}
