// Package pipe makes an in-process connection take a whole pipeline, as a socket does.
package pipe

import (
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// A bufferedConn takes writes without waiting for a reader, as a socket does. On
// a bare net.Pipe, a long pipeline and its first reply would block each other.
type bufferedConn struct {
	net.Conn
	writes chan []byte
	closed chan struct{}
	once   sync.Once
}

// Buffered returns a connection whose writes do not wait for its replies to be read.
func Buffered(pipe net.Conn) net.Conn {
	c := &bufferedConn{Conn: pipe, writes: make(chan []byte, 4096), closed: make(chan struct{})}
	go func() {
		for {
			select {
			case data := <-c.writes:
				_, _ = pipe.Write(data) // the next read reports a closed pipe
			case <-c.closed:
				return
			}
		}
	}()
	return c
}

func (c *bufferedConn) Write(data []byte) (int, error) {
	select {
	case c.writes <- slices.Clone(data):
		return len(data), nil
	case <-c.closed:
		return 0, io.ErrClosedPipe
	}
}

func (c *bufferedConn) SetWriteDeadline(time.Time) error { return nil }

func (c *bufferedConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
