package rig

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

const (
	loopback = "127.0.0.1"

	// A Cluster node also listens on its port plus busOffset. Both ranges lie
	// below the ports that the kernel hands to outgoing connections.
	firstPort = 12000
	busOffset = 10000
)

// reservePort picks a free TCP port. Holding the UDP port of the same number
// keeps other test processes off it, even while its server is down.
func reservePort(t testing.TB) string {
	t.Helper()
	for range busOffset {
		port := firstPort + rand.IntN(busOffset)
		claim, err := net.ListenPacket("udp", loopbackAddr(port))
		if err != nil {
			continue
		}
		if isFree(port) && isFree(port+busOffset) {
			t.Cleanup(func() { _ = claim.Close() })
			return strconv.Itoa(port)
		}
		_ = claim.Close()
	}
	t.Fatal("rig: no free port")
	return ""
}

func loopbackAddr(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

func isFree(port int) bool {
	// A process forked meanwhile would hold a copy of the listener until it execs.
	starting.Lock()
	defer starting.Unlock()
	listener, err := net.Listen("tcp", loopbackAddr(port))
	return err == nil && listener.Close() == nil
}

func isListening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}
