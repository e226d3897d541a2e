package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/oncehttp"
)

func TestMain(m *testing.M) { rig.Main(m) }

func Example() {
	if err := run(context.Background(), "", anyPort, true, os.Stdout); err != nil {
		fmt.Println(err)
	}
	// Output:
	// Onceward makes an action happen once across the instances of a service. Expect one charge in each protected row.
	// Two instances share an embedded Redis. Each row sends 100 copies of one request at once, half to each.
	//
	// PROTECTION             CHARGES   REPLAYED   REFUSED   AS EXPECTED
	// none                   100       0          0         yes
	// First                  1         0          99        yes
	// Do (Idempotency-Key)   1         99         0         yes
	// token                  1         99         0         yes
	// window                 1         0          99        yes
	// lock                   1         0          99        yes
}

func TestDrillPassesAgainAndAgainOnRealRedis(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	d := rig.Start(t, rig.Single)
	for range 2 {
		var out strings.Builder
		if err := run(t.Context(), "redis://"+d.Addrs[0], anyPort, true, &out); err != nil {
			t.Fatalf("%v\n%s", err, &out)
		}
	}
	d.Prefix = "" // every key
	d.CheckExpiry(t)
}

func TestDrillFailsWhenTheInstancesShareNoRedis(t *testing.T) {
	t.Parallel()
	s := new(shop)
	defer s.close()
	for _, name := range []string{"A", "B"} {
		must.Do(s.addInstance(t.Context(), name, redis.NewClient(&redis.Options{Addr: rig.Start(t, rig.Miniredis).Addrs[0]})))
	}
	var out strings.Builder
	if err := s.drill(t.Context(), &out); err == nil || len(regexp.MustCompile(`(?m)^(First|Do).* 2 .*NO$`).FindAllString(out.String(), -1)) != 2 {
		t.Errorf("got %v after:\n%s", err, &out)
	}
}

func TestBadRedisIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Single, rig.Args("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"))
	for redisURL, cause := range map[string]string{
		"redis://" + d.Addrs[0]:                "noeviction",
		"redis://nobody:hunter2@" + d.Addrs[0]: "WRONGPASS",
		"redis://:hunter2/x@" + d.Addrs[0]:     "REDIS_URL",
	} {
		err := run(t.Context(), redisURL, anyPort, true, io.Discard)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error that names %s and not the password", err, cause)
		}
	}
}

// A browser is a visitor at the balancer.
type browser struct {
	http.Client
	front *url.URL
	drop  bool
}

func openShop(t *testing.T) (front *url.URL) {
	lines, out := io.Pipe()
	closed := make(chan error, 1)
	go func() {
		closed <- run(t.Context(), "", anyPort, false, out)
		_ = out.Close()
	}()
	t.Cleanup(func() { must.Do(<-closed) })
	for scanner := bufio.NewScanner(lines); scanner.Scan(); {
		if at := regexp.MustCompile(`http://\S+`).FindString(scanner.Text()); at != "" {
			return must.Get(url.Parse(at))
		}
	}
	t.Fatal("the shop did not open")
	return nil
}

func visit(t *testing.T, front *url.URL) *browser {
	b := &browser{http.Client{Jar: must.Get(cookiejar.New(nil))}, front, false}
	if _, page, err := b.send(t, http.MethodGet, "/"); err != nil || !strings.Contains(page, "Pay $42.00") {
		t.Fatalf("the page is %q, %v", page, err)
	}
	return b
}

func (b *browser) send(t *testing.T, method, path string) (instance, body string, _ error) {
	request := must.Get(http.NewRequestWithContext(t.Context(), method, b.front.String()+path, nil))
	request.Header.Set(oncehttp.KeyHeader, "k")
	if b.drop {
		request.Header.Set(dropHeader, "1")
	}
	b.drop = false
	response := must.Get(b.Do(request))
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.Header.Get(instanceHeader), string(data), err
}

func TestRetryAfterADroppedResponseReachesTheOtherInstance(t *testing.T) {
	t.Parallel()
	front := openShop(t)
	// The last visitor has the key and order number of the one before.
	for _, test := range []struct {
		route   string
		charges int
	}{{"unprotected", 2}, {"key", 1}, {"key", 1}} {
		b := visit(t, front)
		b.drop = true
		if _, body, err := b.send(t, http.MethodPost, "/orders/7/pay/"+test.route); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("the response was not dropped: %q, %v", body, err)
		}
		instance, receipt, err := b.send(t, http.MethodPost, "/orders/7/pay/"+test.route)
		_, ledger, _ := b.send(t, http.MethodGet, "/activity")

		var seen activity
		must.Do(errors.Join(err, json.Unmarshal([]byte(ledger), &seen)))
		charges := seen.Charges
		if len(charges) != test.charges || charges[0].Instance == instance || !strings.Contains(ledger, strings.TrimSpace(receipt)) {
			t.Errorf("%s: instance %s answered %s, and the ledger is %s", test.route, instance, receipt, ledger)
		}
	}
}
