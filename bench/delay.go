package main

import (
	"bytes"
	"context"
	"net"
	"time"

	"github.com/onceward/onceward/internal/testkit/rig"
)

// A delayedConn holds each write back for a fixed time, as a network does: the
// writer goes on, and one write's wait does not add to the next one's. A relay
// would do neither, and would spend the cores that are being measured.
type delayedConn struct {
	net.Conn

	delay  time.Duration
	wire   chan packet
	open   context.Context
	hangUp context.CancelFunc
}

type packet struct {
	due  time.Time
	data []byte
}

func dialDelayed(ctx context.Context, addr string, delay time.Duration) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &delayedConn{Conn: conn, delay: delay, wire: make(chan packet, 1024)}
	c.open, c.hangUp = context.WithCancel(context.Background())
	go c.deliver()
	return c, nil
}

func (c *delayedConn) Write(data []byte) (int, error) {
	select {
	case c.wire <- packet{time.Now().Add(c.delay), bytes.Clone(data)}:
		return len(data), nil
	case <-c.open.Done():
		return 0, net.ErrClosed
	}
}

func (c *delayedConn) deliver() {
	defer c.Close()
	for {
		select {
		case p := <-c.wire:
			time.Sleep(time.Until(p.due))
			if _, err := c.Conn.Write(p.data); err != nil {
				return
			}
		case <-c.open.Done():
			return
		}
	}
}

func (c *delayedConn) Close() error {
	c.hangUp()
	return c.Conn.Close()
}

// distantRedis starts a server whose clients' round trips take 1 ms longer, and
// as much more as Go's timers are late.
func (l *lab) distantRedis() *site {
	s := l.redis(rig.Single)
	s.delay = time.Millisecond
	return s
}
