package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/info"
	"github.com/onceward/onceward/internal/rediserr"
	"github.com/onceward/onceward/internal/runner"
)

var errUnsafe = errors.New("this Redis is not safe to rely on")

type level string

const (
	levelOK      level = "ok"
	levelWarning level = "warning"
	levelUnsafe  level = "unsafe"
)

// A finding is the result of one check on one primary.
type finding struct {
	Server string `json:"server"`
	Check  string `json:"check"`
	Level  level  `json:"level"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

type diagnosis struct {
	Safe     bool      `json:"safe"`
	Findings []finding `json:"findings"`
}

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that every primary is safe to rely on",
		Long: "Check the version, eviction, persistence, replicas and ACL of every primary, and say how to fix what is wrong.\n" +
			"Run it as the service's Redis user: it makes a trial call on a throwaway key.\n" +
			"The exit code is 1 if anything is unsafe.",
		Args: cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, s session, _ []string) error {
			d, err := a.diagnose(ctx, s)
			if err != nil {
				return err
			}
			if err := a.printDiagnosis(d); err != nil || d.Safe {
				return err
			}
			return errUnsafe
		}),
	}
}

func (a *app) diagnose(ctx context.Context, s session) (diagnosis, error) {
	primaries, err := primariesOf(ctx, s.rdb)
	reports, checkErr := engine.Of(s.client).Runner.Check(ctx)
	if err := cmp.Or(err, checkErr); err != nil {
		return diagnosis{}, err
	}
	d := diagnosis{Safe: true}
	for _, primary := range primaries {
		i := slices.IndexFunc(reports, func(r runner.Report) bool { return r.Addr == primary.Options().Addr })
		if i < 0 {
			return d, errors.New("the primaries changed during the check; run it again")
		}
		for _, f := range a.examine(ctx, primary, reports[i]) {
			f.Server = nameOf(primary)
			d.Findings, d.Safe = append(d.Findings, f), d.Safe && f.Level != levelUnsafe
		}
	}
	return d, ctx.Err()
}

func primariesOf(ctx context.Context, rdb redis.UniversalClient) (primaries []*redis.Client, err error) {
	switch rdb := rdb.(type) {
	case *redis.Client:
		primaries = append(primaries, rdb)
	case *redis.ClusterClient:
		var mu sync.Mutex
		err = rdb.ForEachMaster(ctx, func(_ context.Context, primary *redis.Client) error {
			mu.Lock()
			defer mu.Unlock()
			primaries = append(primaries, primary)
			return nil
		})
	}
	slices.SortFunc(primaries, func(a, b *redis.Client) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	return primaries, err
}

func nameOf(primary *redis.Client) string {
	if addr := primary.Options().Addr; addr != "FailoverClient" {
		return addr
	}
	return "Sentinel's primary"
}

func (a *app) examine(ctx context.Context, primary *redis.Client, report runner.Report) []finding {
	reply, err := primary.Info(ctx).Result()
	switch kind := rediserr.Of(err); {
	case kind == rediserr.Denied || kind == rediserr.UnknownCommand:
		return []finding{{
			Check: "acl", Level: levelUnsafe, Detail: "INFO is hidden, so nothing can be checked, and Onceward refuses this server",
			Fix: "add +info to the user's ACL",
		}}
	case err != nil:
		return []finding{{Check: "connection", Level: levelUnsafe, Detail: errorLine(err), Fix: "bring the server back, or fail it over"}}
	}

	text := info.Text(reply)
	if text.Field("role") == "slave" {
		return []finding{{
			Check: "role", Level: levelUnsafe, Detail: "it is a replica",
			Fix: "use its primary, " + text.Field("master_host") + ":" + text.Field("master_port"),
		}}
	}
	return []finding{
		checkVersion(text), checkEviction(text), checkPersistence(text), checkReplicas(text, report.Alone), checkLoss(report.DataLostAt),
		a.checkAccess(ctx, primary, report.Err),
	}
}

func (a *app) printDiagnosis(d diagnosis) error {
	if a.json {
		return printJSON(a.stdout, d)
	}
	t, server, levels := newTable(a.stdout), "", map[level]int{}
	for _, f := range d.Findings {
		if f.Server != server {
			server = f.Server
			t.row(server)
		}
		t.row("", string(f.Level), f.Check, f.Detail)
		if f.Fix != "" {
			t.row("", "", "", "fix: "+f.Fix)
		}
		levels[f.Level]++
	}
	if d.Safe {
		t.row(fmt.Sprintf("Safe to rely on, with %s.", count(levels[levelWarning], "warning")))
	} else {
		t.row(fmt.Sprintf("Not safe to rely on: %s to fix.", count(levels[levelUnsafe], "problem")))
	}
	return t.Flush()
}
