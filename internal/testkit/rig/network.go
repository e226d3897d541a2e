package rig

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A network is a set of relayed connections, and the conditions that they are under.
type network struct {
	mu       sync.Mutex
	changed  chan struct{} // closed and replaced on every change
	links    map[*link]struct{}
	delay    time.Duration
	hanging  bool
	refusing bool
	closed   bool
	pumps    sync.WaitGroup
}

// A link joins a client's connection to a server's.
type link struct {
	client, server net.Conn
	spared         atomic.Bool // the network's conditions do not apply to it
	done           chan struct{}
	once           sync.Once
}

func newLink(client, server net.Conn) *link {
	return &link{client: client, server: server, done: make(chan struct{})}
}

func newNetwork() *network {
	return &network{changed: make(chan struct{}), links: map[*link]struct{}{}}
}

// Delay adds d to every round trip from now on.
func (n *network) Delay(d time.Duration) { n.change(func() { n.delay = d }) }

// Hang accepts connections and bytes, and passes nothing on until Restore.
func (n *network) Hang() { n.change(func() { n.hanging = true }) }

// Refuse is an outage: it cuts every connection, and refuses new ones until Restore.
func (n *network) Refuse() {
	n.change(func() { n.refusing = true })
	n.Cut()
}

func (n *network) refuses() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.refusing
}

// Restore ends Delay, Hang and Refuse. What Hang kept back is delivered.
func (n *network) Restore() { n.change(func() { n.delay, n.hanging, n.refusing = 0, false, false }) }

// Cut closes every open connection. What was kept back on them is lost.
func (n *network) Cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for l := range n.links {
		if n.closed || !l.spared.Load() {
			l.close()
		}
	}
}

func (n *network) close() {
	n.change(func() { n.closed = true })
	n.Cut()
	n.pumps.Wait()
}

func (n *network) change(apply func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	apply()
	close(n.changed)
	n.changed = make(chan struct{})
}

// join runs a pump for each direction of a new link, and closes the link when
// either ends. During an outage it closes the link at once, and returns false.
func (n *network) join(l *link, pumps ...func(*link)) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed || n.refusing && !l.spared.Load() {
		l.close()
		return false
	}
	n.links[l] = struct{}{}
	for _, pump := range pumps {
		n.pumps.Go(func() {
			pump(l)
			l.close()
			n.mu.Lock()
			defer n.mu.Unlock()
			delete(n.links, l)
		})
	}
	return true
}

// cross takes as long as one way over the network takes, and reports whether the link is still open.
func (n *network) cross(l *link) bool {
	for !l.spared.Load() {
		n.mu.Lock()
		refusing, hanging, delay, changed := n.refusing, n.hanging, n.delay, n.changed
		n.mu.Unlock()
		switch {
		case refusing:
			return false
		case !hanging:
			return delay == 0 || until(l, time.After(delay/2))
		case !until(l, changed):
			return false
		}
	}
	return true
}

// until waits for the event, and returns false if the link closes first.
func until[T any](l *link, event <-chan T) bool {
	select {
	case <-event:
		return true
	case <-l.done:
		return false
	}
}

func (l *link) close() {
	l.once.Do(func() {
		_, _ = l.client.Close(), l.server.Close()
		close(l.done)
	})
}
