// Package wake tells waiters when to ask Redis again.
//
// A Client has one subscriber connection, opened for its first waiter, on a channel
// of its own: its inbox. A message is a topic. So waiting on a name costs no
// command, and leaves no subscription behind.
package wake

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/rediserr"
)

const (
	// A message can be lost, so even a subscribed waiter polls now and then.
	subscribedPoll = time.Second

	pingAfter        = 3 * time.Second
	resubscribeAfter = 100 * time.Millisecond
	deniedRetryAfter = 30 * time.Second

	inboxLen = 12 // lua/queue.lua and lua/record.lua rely on it
)

var unsubscribedPolls = backoff.Schedule{First: 2 * time.Millisecond, Longest: 50 * time.Millisecond}

// A Hub is safe for concurrent use.
type Hub struct {
	life    context.Context
	rdb     redis.UniversalClient
	channel string
	inbox   string

	start      sync.Once
	subscribed atomic.Bool

	mu        sync.Mutex
	listeners map[string][]*Listener
}

// New returns a Hub that lasts until life ends. It does no I/O.
func New(life context.Context, rdb redis.UniversalClient, channel string) *Hub {
	return &Hub{life: life, rdb: rdb, channel: channel, inbox: rand.Text()[:inboxLen], listeners: make(map[string][]*Listener)}
}

// Inbox is the name by which a script wakes this Client alone.
func (h *Hub) Inbox() string { return h.inbox }

// A Listener is used by one goroutine at a time.
type Listener struct {
	hub   *Hub
	topic string
	woken chan struct{}
	polls int
}

// Listen starts to listen for topic. Call it before the call to Redis that decides
// to wait, and no wake-up is missed.
func (h *Hub) Listen(topic string) *Listener {
	h.start.Do(func() { go h.keepSubscribed() })
	l := &Listener{hub: h, topic: topic, woken: make(chan struct{}, 1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[topic] = append(h.listeners[topic], l)
	return l
}

// NextPoll is how long to wait for a message before asking Redis anyway.
func (l *Listener) NextPoll() time.Duration {
	if l.hub.subscribed.Load() {
		return subscribedPoll
	}
	l.polls++
	return unsubscribedPolls.Delay(l.polls)
}

// Woken receives when it is worth asking Redis again.
func (l *Listener) Woken() <-chan struct{} { return l.woken }

// Close stops listening.
func (l *Listener) Close() {
	h := l.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[l.topic] = slices.DeleteFunc(h.listeners[l.topic], func(other *Listener) bool { return other == l })
	if len(h.listeners[l.topic]) == 0 {
		delete(h.listeners, l.topic)
	}
}

// Wake wakes this Client's listeners for topic, and reports whether it has any.
func (h *Hub) Wake(topic string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	wakeEach(h.listeners[topic])
	return len(h.listeners[topic]) > 0
}

// setSubscribed wakes everybody at a change: they may have missed a message, or
// be asleep for longer than suits polling.
func (h *Hub) setSubscribed(subscribed bool) {
	if h.subscribed.Swap(subscribed) == subscribed {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, listeners := range h.listeners {
		wakeEach(listeners)
	}
}

func wakeEach(listeners []*Listener) {
	for _, l := range listeners {
		select {
		case l.woken <- struct{}{}:
		default:
		}
	}
}

func (h *Hub) keepSubscribed() {
	for h.life.Err() == nil {
		err := h.receive()
		h.setSubscribed(false)

		rest := resubscribeAfter
		if !rediserr.Of(err).IsOutage() {
			rest = deniedRetryAfter
		}
		_ = backoff.Sleep(h.life, rest)
	}
}

// receive subscribes, and passes messages on until the connection fails.
// PubSub.Channel would hide that, and with it the need to poll.
func (h *Hub) receive() error {
	sub := h.rdb.Subscribe(h.life, h.channel+h.inbox)
	hangUp := func() { _ = sub.Close() } // the connection is of no more use either way
	defer hangUp()
	defer context.AfterFunc(h.life, hangUp)()

	for pinged := false; ; {
		message, err := sub.ReceiveTimeout(h.life, pingAfter)
		if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() && !pinged {
			err, pinged = sub.Ping(h.life), true
		} else {
			pinged = false
		}
		if err != nil {
			return err
		}

		switch message := message.(type) {
		case *redis.Subscription:
			h.setSubscribed(true)
		case *redis.Message:
			h.Wake(message.Payload)
		}
	}
}
