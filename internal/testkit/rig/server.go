package rig

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/testkit/must"
)

const (
	configFile = "redis.conf"
	logFile    = "redis.log"
)

// A Server is one redis-server process. Only a test that called [Start] may kill or pause it.
type Server struct {
	*process

	Addr   string
	Client *redis.Client // unlimited, and straight to this server

	// Replication carries what a [Tapped] server sends to its replicas, and nothing else.
	Replication *Proxy

	announcedPort string
	sentinel      *redis.SentinelClient
	binary        string
	port          string
	dir           string
	args          []string
}

// newServer prepares a server's port, folder and clients; Restart starts it.
func newServer(t testing.TB, d *Deployment) *Server {
	t.Helper()
	name := cmp.Or(os.Getenv("ONCEWARD_REDIS_SERVER"), "redis-server")
	binary, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	dir, err := os.MkdirTemp("", "onceward-redis-") // a shared server outlives t.TempDir
	must.OK(t, err)
	port := reservePort(t)
	s := &Server{Addr: loopback + ":" + port, binary: binary, port: port, announcedPort: port, dir: dir}
	options := &redis.UniversalOptions{
		Addrs: []string{s.Addr}, Dialer: d.dial, Protocol: 2, DialerRetries: 1, ContextTimeoutEnabled: true,
		ReadTimeout: Patience,
		PoolSize:    1 << 10, // go-redis stops dialling for a second after this many failures
	}
	d.AsAdmin(options)
	s.Client, s.sentinel = redis.NewClient(options.Simple()), redis.NewSentinelClient(options.Simple())
	s.writeFile(t, configFile, nil)
	t.Cleanup(func() {
		_, _ = s.Client.Close(), s.sentinel.Close()
		if s.process != nil {
			s.Kill()
		}
		if t.Failed() && os.Getenv("ONCEWARD_TEST_LOGS") == "1" {
			t.Logf("the log of %s, known as port %s:\n%s", s.Addr, s.announcedPort, s.Log())
		}
		_ = os.RemoveAll(dir)
	})
	return s
}

// tap makes the server announce a proxy's port as its own, so that replicas connect there.
func (s *Server) tap(t testing.TB) {
	t.Helper()
	s.Replication = newProxy(t, s.Addr, []byte("REPLCONF"))
	_, s.announcedPort, _ = net.SplitHostPort(s.Replication.Addr)
	s.args = append(s.args, "--replica-announce-port", s.announcedPort,
		"--cluster-announce-port", s.announcedPort, "--cluster-announce-bus-port", s.busPort())
}

// Restart kills the server if it runs, and starts it on the same port and files, with any further arguments.
func (s *Server) Restart(t testing.TB, args ...string) {
	t.Helper()
	if s.process != nil {
		s.Kill()
	}
	log, err := os.OpenFile(filepath.Join(s.dir, logFile), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must.OK(t, err)
	defer log.Close()
	cmd := exec.Command(s.binary, slices.Concat([]string{filepath.Join(s.dir, configFile)}, s.args, args, []string{"--bind", loopback})...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	s.process = startProcess(t, cmd)
	Eventually(t, "the server answers", func() bool {
		if !s.Running() {
			t.Fatalf("rig: %s stopped:\n%s", s.binary, s.Log())
		}
		return isListening(s.Addr) && s.Client.Ping(context.Background()).Err() == nil
	})
}

// DeleteSnapshot makes the server's next start an empty one.
func (s *Server) DeleteSnapshot(t testing.TB) {
	t.Helper()
	must.OK(t, os.RemoveAll(filepath.Join(s.dir, "dump.rdb")))
}

// Do sends one command, and fails the test on an error.
func (s *Server) Do(t testing.TB, args ...any) *redis.Cmd {
	t.Helper()
	cmd := s.Client.Do(context.Background(), args...)
	if err := cmd.Err(); err != nil {
		t.Fatalf("rig: %v on %s: %v", args, s.Addr, err)
	}
	return cmd
}

// Follow makes the server a replica of the primary at addr, which may be a [Proxy].
func (s *Server) Follow(t testing.TB, addr string) {
	t.Helper()
	host, port, _ := net.SplitHostPort(addr)
	s.Do(t, "replicaof", host, port)
}

// Info returns one field of INFO, or "" if the server does not give it.
func (s *Server) Info(field string) string {
	_, rest, _ := strings.Cut(s.Client.Info(context.Background()).Val(), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// OnlineReplicas counts the replicas that have finished joining this server.
func (s *Server) OnlineReplicas() int {
	return strings.Count(s.Client.Info(context.Background(), "replication").Val(), "state=online")
}

// Log returns what the server has logged, over all its restarts.
func (s *Server) Log() string {
	log, _ := os.ReadFile(filepath.Join(s.dir, logFile))
	return string(log)
}

func (s *Server) writeFile(t testing.TB, name string, content []byte) {
	t.Helper()
	must.OK(t, os.WriteFile(filepath.Join(s.dir, name), content, 0o600))
}
