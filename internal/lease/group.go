package lease

import "sync"

// A Group is the leases of one Client. The zero Group is ready for use.
type Group struct {
	mu     sync.Mutex
	first  *Keeper // a list through the Keepers themselves, so that a run allocates nothing for it
	closed bool
}

// Close ends every lease as lost, now and from now on.
func (g *Group) Close() {
	for {
		g.mu.Lock()
		k := g.first
		g.closed = true
		g.mu.Unlock()
		if k == nil {
			return
		}
		k.lose()
	}
}

func (g *Group) add(k *Keeper) (open bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !k.ended.Load() {
		if k.next, g.first = g.first, k; k.next != nil {
			k.next.prev = k
		}
	}
	return !g.closed
}

func (g *Group) remove(k *Keeper) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if k.next != nil {
		k.next.prev = k.prev
	}
	if k.prev != nil {
		k.prev.next = k.next
	} else if g.first == k {
		g.first = k.next
	}
	k.prev, k.next = nil, nil
}
