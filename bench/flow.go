package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/internal/testkit/sqlrig"
)

var flowSteps = []string{"reserve", "charge", "order"}

func flowRows() []row {
	sides := func(durable bool, t targets) func(*lab) []side {
		return func(l *lab) []side {
			s := l.redis(rig.Single)
			if sqlrig.Durable = durable; durable {
				s.rig.Servers[0].Do(l, "config", "set", "appendfsync", "always")
				s.rig.Servers[0].Do(l, "config", "set", "appendonly", "yes")
			}
			defer func() { sqlrig.Durable = false }()
			l.resets = nil // DBOS has no way to empty its tables
			return []side{s.flow(), l.dbos().against(t)}
		}
	}
	return []row{
		{name: "Flow of three steps", callers: []int{1, 64}, sides: sides(false, atLeast(3, 15, 0))},
		{name: "Flow of three steps, synced to disk", callers: []int{1, 64}, sides: sides(true, nil)},
	}
}

func (s *site) flow() side {
	checkout := must(flow.New(s.onceward(), flow.Config{Name: "checkout"}, func(ctx context.Context, id string) (_ string, err error) {
		for i := 0; i < len(flowSteps) && err == nil; i++ {
			id, err = flow.Step(ctx, flowSteps[i], func(context.Context) (string, error) { return id, nil })
		}
		return id, err
	}))
	return ours(func(ctx context.Context, j job) error {
		got, err := checkout.Run(ctx, j.key(), j.id)
		return expect(got == j.id, err)
	})
}

func dbosCheckout(ctx dbos.Context, id string) (_ string, err error) {
	for i := 0; i < len(flowSteps) && err == nil; i++ {
		id, err = dbos.RunAsStep(ctx, func(context.Context) (string, error) { return id, nil }, dbos.WithStepName(flowSteps[i]))
	}
	return id, err
}

func (l *lab) dbos() side {
	l.Cleanup(sqlrig.Stop)
	engine := must(dbos.NewContext(l.Context(), dbos.Config{
		AppName: "bench", DatabaseURL: sqlrig.New(l, sqlrig.Postgres).DSN, Logger: slog.New(slog.DiscardHandler),
	}))
	dbos.RegisterWorkflow(engine, dbosCheckout)
	check(dbos.Launch(engine))
	l.Cleanup(func() { _ = dbos.Shutdown(engine, time.Second) })
	return side{name: "DBOS on PostgreSQL", call: func(_ context.Context, j job) error {
		handle, err := dbos.RunWorkflow(engine, dbosCheckout, j.id, dbos.WithWorkflowID(j.id))
		if err != nil {
			return err
		}
		got, err := handle.GetResult()
		return expect(got == j.id, err)
	}}
}
