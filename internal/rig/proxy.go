package rig

import (
	"net"
	"testing"
)

// A Proxy is a plain TCP relay with an address of its own, for a replication
// link, a database or another process. It knows nothing of the bytes that it passes.
type Proxy struct {
	*network

	Addr string
}

// NewProxy relays connections to target until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", loopbackAddr(0))
	must(t, err)
	p := &Proxy{network: newNetwork(), Addr: listener.Addr().String()}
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
			p.join(client, server, func(l *link) { p.copy(l, server, client) }, func(l *link) { p.copy(l, client, server) })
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
		if !p.cross(l) || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
