package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func TestMain(m *testing.M) {
	logging.Disable()
	rig.Main(m)
}

// An operator runs the command against one deployment, beside a service's Client.
type operator struct {
	*testing.T
	env     map[string]string
	flags   []string
	prefix  string
	stdin   string
	service *onceward.Client
}

func operate(t *testing.T, d *rig.Deployment) operator {
	url := "redis://" + d.Addrs[0]
	if d.Kind == rig.Sentinel {
		url += "?master_name=" + rig.MasterName
	}
	service := must.Get(onceward.New(d.Client(t), onceward.Config{Prefix: d.Prefix, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { _ = service.Close() })
	return operator{T: t, env: map[string]string{"REDIS_URL": url}, prefix: d.Prefix, service: service}
}

func onEachShape(t *testing.T, test func(operator)) {
	for _, kind := range []rig.Kind{rig.Single, rig.Sentinel, rig.Cluster} {
		t.Run(string(kind), func(t *testing.T) { test(operate(t, rig.Shared(t, kind))) })
	}
}

type printed struct {
	code           int
	stdout, stderr string
}

func (o operator) try(args ...string) printed {
	var stdout, stderr bytes.Buffer
	args = slices.Concat([]string{"--prefix", o.prefix, "--timeout", rig.Patience.String()}, o.flags, args)
	code := run(o.Context(), args, func(name string) string { return o.env[name] }, strings.NewReader(o.stdin), &stdout, &stderr)
	return printed{code, stdout.String(), stderr.String()}
}

func (o operator) run(args ...string) printed {
	o.Helper()
	p := o.try(args...)
	if p.code != 0 {
		o.Fatalf("%q: %+v", args, p)
	}
	return p
}

// fails wants one line that holds text, and returns it.
func (o operator) fails(text string, args ...string) string {
	o.Helper()
	p := o.try(args...)
	if p.code != exitFailed || p.stdout != "" || strings.Count(p.stderr, "\n") != 1 || !strings.Contains(p.stderr, text) {
		o.Errorf("%q: got %+v, want one line with %q", args, p, text)
	}
	return p.stderr
}

func (o operator) wantText(got string, texts ...string) {
	o.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			o.Errorf("%q is missing from:\n%s", text, got)
		}
	}
}

func (o operator) do(key onceward.Key, result string, err error) (string, error) {
	return onceward.Do(o.Context(), o.service, key, func(context.Context) (string, error) { return result, err })
}

func (o operator) leaveUnknown(keys ...onceward.Key) {
	for _, key := range keys {
		_, _ = o.do(key, "", io.EOF)
	}
}

func decode[T any](p printed) (values []T) {
	for line := range strings.Lines(p.stdout) {
		var value T
		must.Do(json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

func TestConnectionFailureIsOneLineWithoutThePassword(t *testing.T) {
	const password = "hunter2"
	d := rig.Start(t, rig.Single)
	d.Servers[0].Do(t, "config", "set", "requirepass", "right")
	o, addr := operate(t, d), d.Addrs[0]
	_, port, _ := net.SplitHostPort(addr)
	refusing, silent := rig.NewProxy(t, addr), rig.NewProxy(t, addr)
	refusing.Refuse()
	silent.Hang()

	for _, test := range []struct {
		says string
		args []string
	}{
		{"refused the user name or password", []string{"doctor", "--url", "redis://:" + password + "@" + addr}},
		{"refused the user name or password", []string{"unknown", "--url", "nobody:" + password + "@" + addr}},
		{"refused the user name or password", []string{"locks"}},
		{"cannot reach " + refusing.Addr, []string{"doctor", "--url", "redis://:" + password + "@" + refusing.Addr}},
		{"cannot reach " + silent.Addr, []string{"doctor", "--timeout", "50ms", "--url", "redis://:" + password + "@" + silent.Addr}},
		{"through Sentinel", []string{"doctor", "--url", "redis://" + refusing.Addr + "?master_name=m&password=" + password}},
		{"percent-encoded", []string{"doctor", "--url", "redis://:" + password + "/x@" + addr}},
		{"percent-encoded", []string{"doctor", "--url", "redis://:%" + password + "@" + addr}},
		{"percent-encoded", []string{"doctor", "--url", "redis://127.0.0.1:" + port + "#" + password + "@" + addr}},
		{"percent-encoded", []string{"doctor", "--url", "redis://127.0.0.1:" + port + "?" + password + "@" + addr}},
		{"unknown command", []string{"redis://:" + password + "@" + addr}},
		{"unknown command", []string{"doctor", "redis://" + addr + "?password=" + password}},
		{"unknown command", []string{`redis://:"` + password + "@" + addr}},
		{"--timeout", []string{"doctor", "--timeout", "redis://:" + password + "@" + addr}},
	} {
		if line := o.fails(test.says, test.args...); strings.Contains(line, password) {
			t.Errorf("the password is in %q", line)
		}
	}

	o.env["REDIS_PASSWORD"] = "right"
	o.run("locks")
	o.env["REDIS_URL"] = "redis://:" + password + "@" + addr
	if help := o.run("--help").stdout; strings.Contains(help, password) {
		t.Errorf("the password is in %s", help)
	}
}

func TestAddressOfTheWrongKindIsExplained(t *testing.T) {
	d := rig.Shared(t, rig.Sentinel)
	o := operate(t, d)
	o.fails("add ?master_name=", "unknown", "--url", d.Addrs[0])
	o.fails(`cannot reach "other" through Sentinel`, "unknown", "--url", d.Addrs[0]+"?master_name=other")
	o.fails("not a Cluster", "unknown", "--url", d.Servers[0].Addr+"?addr="+d.Servers[1].Addr)
	o.fails("rediss://", "unknown", "--cacert", "ca.pem")
	o.fails("--timeout must be positive", "unknown", "--timeout", "0")
	o.wantText(o.try("doctor", "--url", d.Servers[1].Addr).stdout, "it is a replica", d.Servers[0].Addr)
}

func TestClusterIsReachedThroughAnySeedThatAnswers(t *testing.T) {
	d := rig.Shared(t, rig.Cluster)
	down := rig.NewProxy(t, d.Addrs[0])
	down.Refuse()
	operate(t, d).run("unknown", "--url", down.Addr+"?addr="+d.Addrs[1])
}
