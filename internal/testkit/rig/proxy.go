package rig

import (
	"bytes"
	"net"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
)

// A Proxy is a plain TCP relay with an address of its own, for a replication
// link, a database or another process. It knows nothing of the bytes that it passes.
type Proxy struct {
	*network

	Addr string

	marker []byte // if set, a connection is spared until it has carried this
}

// NewProxy relays connections to target until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	return newProxy(t, target, nil)
}

func newProxy(t testing.TB, target string, marker []byte) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", loopbackAddr(0))
	must.OK(t, err)
	p := &Proxy{network: newNetwork(), Addr: listener.Addr().String(), marker: marker}
	p.pumps.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			l := newLink(client, server)
			l.spared.Store(marker != nil)
			p.join(l, func(l *link) { p.copy(l, server, client) }, func(l *link) { p.copy(l, client, server) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.close()
	})
	return p
}

func (p *Proxy) copy(l *link, to, from net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if l.spared.Load() && bytes.Contains(buffer[:n], p.marker) {
			l.spared.Store(false)
		}
		if !p.cross(l) || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
