package rig

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

// A Relay stands between its own clients and every server of a deployment.
// Other clients of the deployment do not notice it.
type Relay struct {
	*network

	deployment *Deployment
	roundTrips atomic.Int64

	trapsMu sync.Mutex
	traps   []*Trap // armed, oldest first
}

// Relay returns a new relay, closed when the test ends.
func (d *Deployment) Relay(t testing.TB) *Relay {
	r := d.NewRelay()
	t.Cleanup(r.close)
	return r
}

// NewRelay is like Relay, for a child process. It lasts as long as the process.
func (d *Deployment) NewRelay() *Relay { return &Relay{network: newNetwork(), deployment: d} }

// Client returns a new client whose connections pass through the relay.
func (r *Relay) Client(t testing.TB, tweaks ...Tweak) redis.UniversalClient {
	return r.deployment.Client(t, append([]Tweak{r.Route}, tweaks...)...)
}

// Route is the [Tweak] that sends a client's connections through the relay.
func (r *Relay) Route(options *redis.UniversalOptions) { options.Dialer = r.dial }

// RoundTrips counts the pipelines and lone commands sent so far, other than
// those with which go-redis greets a server, finds the primaries or checks on them.
func (r *Relay) RoundTrips() int { return int(r.roundTrips.Load()) }

var isHousekeeping = Named("hello", "auth", "client", "command", "cluster", "sentinel", "ping")

func (r *Relay) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	refused := &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	if r.refuses() { // before any socket, or many callers in an outage use up the machine's ports
		return nil, refused
	}
	server, err := r.deployment.dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, far, err := socketPair()
	if err != nil {
		_ = server.Close()
		return nil, err
	}
	c := &conversation{relay: r}
	if !r.join(newLink(far, server), c.sendRequests, c.returnReplies) {
		_ = near.Close()
		return nil, refused
	}
	return divertedConn{near, server.RemoteAddr()}, nil
}

// socketPair is used instead of net.Pipe because go-redis checks an idle connection through its socket.
func socketPair() (near, far *net.TCPConn, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, nil, err
	}
	if far, err = listener.AcceptTCP(); err != nil {
		_ = near.Close()
		return nil, nil, err
	}
	return near, far, nil
}

// A conversation follows the commands and replies on one link. It relies on
// go-redis reading all replies to a pipeline before it sends the next.
type conversation struct {
	relay  *Relay
	caught atomic.Pointer[catch] // the pipeline whose replies a trap waits for
}

// A catch is a pipeline that sprang a trap.
type catch struct {
	trap     *Trap
	commands [][]byte
	handled  chan struct{}
}

func (c *conversation) sendRequests(l *link) {
	requests := bufio.NewReaderSize(l.client, 64<<10)
	for {
		commands, err := readBurst(requests)
		if err != nil {
			return
		}
		if !isHousekeeping(commands[0]) {
			c.relay.roundTrips.Add(1)
		}
		if !c.relay.cross(l) {
			return
		}
		var caught *catch
		if trap := c.relay.spring(commands); trap != nil {
			if trap.action == holdRequest && !trap.hold(l) {
				close(trap.finished)
				return
			}
			caught = &catch{trap: trap, commands: commands, handled: make(chan struct{})}
			c.caught.Store(caught)
		}
		_, err = l.server.Write(bytes.Join(commands, nil))
		// Reading on would close the link if the client has left, before the commands have run.
		if err != nil || caught != nil && !until(l, caught.handled) {
			if c.caught.CompareAndSwap(caught, nil) && caught != nil {
				c.relay.missed(caught.trap)
			}
			return
		}
	}
}

func (c *conversation) returnReplies(l *link) {
	responses := bufio.NewReaderSize(l.server, 64<<10)
	for {
		replies, err := readBurst(responses)
		if err != nil {
			return
		}
		if caught := c.caught.Swap(nil); caught != nil {
			var pass bool
			if replies, pass = c.intercept(l, caught, replies, responses); !pass {
				return
			}
		}
		if !c.relay.cross(l) {
			return
		}
		if _, err := l.client.Write(bytes.Join(replies, nil)); err != nil {
			return
		}
	}
}

// intercept reads the rest of a caught pipeline's replies, and says whether the client gets them.
func (c *conversation) intercept(l *link, caught *catch, replies [][]byte, responses *bufio.Reader) (all [][]byte, pass bool) {
	defer close(caught.handled)
	trap := caught.trap
	for len(replies) < len(caught.commands) {
		more, err := readBurst(responses)
		if err != nil {
			c.relay.missed(trap)
			return nil, false
		}
		replies = append(replies, more...)
	}
	ran := false
	for i, command := range caught.commands {
		ran = ran || trap.match(command) && !wasTurnedAway(replies[i])
	}
	if !ran {
		c.relay.missed(trap)
		return replies, true
	}
	defer close(trap.finished)
	switch trap.action {
	case dropReply:
		close(trap.sprung)
		return nil, false
	case holdReply:
		return replies, trap.hold(l)
	default:
		return replies, true
	}
}

// spring disarms and returns the oldest trap that matches one of the commands.
func (r *Relay) spring(commands [][]byte) *Trap {
	r.trapsMu.Lock()
	defer r.trapsMu.Unlock()
	for i, trap := range r.traps {
		if slices.ContainsFunc(commands, trap.match) {
			r.traps = slices.Delete(r.traps, i, i+1)
			return trap
		}
	}
	return nil
}

// missed deals with a trap whose command did not run: one that waits for a reply is armed again.
func (r *Relay) missed(trap *Trap) {
	if trap.action == holdRequest {
		close(trap.finished)
		return
	}
	r.trapsMu.Lock()
	defer r.trapsMu.Unlock()
	r.traps = slices.Insert(r.traps, 0, trap)
}
