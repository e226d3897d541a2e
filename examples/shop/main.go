// Shop runs two instances of a shop on one Redis, storms them with duplicate
// requests, and then serves a checkout in which to try a double click or a crash by hand.
//
// It uses an embedded Redis unless REDIS_URL is set. instance.go and checkout.go are the parts to copy.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/onceward/onceward/examples/internal/demo"
)

const anyPort = "127.0.0.1:0"

func main() {
	drillOnly := flag.Bool("drill", false, "exit after the drill, with status 1 if a count is wrong")
	addr := flag.String("addr", anyPort, "where to serve the page")
	flag.Parse()
	logging.Disable() // go-redis would print each failed dial

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Getenv("REDIS_URL"), *addr, *drillOnly, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, redisURL, addr string, drillOnly bool, out io.Writer) error {
	store, err := demo.Open(ctx, redisURL)
	if err != nil {
		return err
	}
	defer store.Close()

	s := new(shop)
	defer s.close()
	for _, name := range []string{"A", "B"} {
		if err := s.addInstance(ctx, name, store.NewClient()); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "Onceward makes an action happen once across the instances of a service. Expect one charge in each protected row.\n")
	fmt.Fprintf(out, "Two instances share %s. Each row sends %d copies of one request at once, half to each.\n\n", store, duplicates)
	if err := s.drill(ctx, out); err != nil || drillOnly {
		return err
	}

	front, err := s.serve(ctx, addr, newBalancer(s.instances))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe shop is open at %s (Ctrl-C closes it).\n", front)
	<-ctx.Done()
	return nil
}

// A shop's instances have only Redis and the bank in common.
type shop struct {
	bank      bank
	instances []*machine
	closers   []func(context.Context) error
}

func (s *shop) addInstance(ctx context.Context, name string, rdb *redis.Client) error {
	s.closers = append(s.closers, func(context.Context) error { return rdb.Close() })
	m := &machine{name: name, rdb: rdb, bank: &s.bank}
	s.instances, s.closers = append(s.instances, m), append(s.closers, m.stop)
	err := m.start(ctx)
	if err == nil {
		m.url, err = s.serve(ctx, anyPort, m)
	}
	return err
}

func (s *shop) serve(ctx context.Context, addr string, handler http.Handler) (*url.URL, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	s.closers = append(s.closers, func(context.Context) error { return server.Close() })
	go func() { _ = server.Serve(listener) }() // until it is closed
	return &url.URL{Scheme: "http", Host: listener.Addr().String()}, nil
}

// close lets each charge that is under way finish and be recorded.
func (s *shop) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	var err error
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer(ctx))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "shop: closing:", err)
	}
}
