package main

import (
	"context"
	"encoding/xml"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/rig"
)

func briefly(rows string) *session {
	return &session{rows: regexp.MustCompile(rows), callers: []int{64}, rounds: 1, round: 5 * time.Millisecond}
}

func TestRowsRunAndAreDrawn(t *testing.T) {
	if _, err := exec.LookPath("redis-server"); err != nil {
		rig.Missing(t, "redis-server")
	}
	s := briefly(`^(First|Do, replay|Token.*|window.Allow|Lock and unlock|HTTP middleware, 1 KB.*|gRPC.*|Semaphore|oncefiber.*|Latency of First)$`)
	s.chart = filepath.Join(t.TempDir(), "chart.svg")
	if err := s.run(); err != nil {
		t.Fatal(err)
	}
	var chart struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(must(os.ReadFile(s.chart)), &chart); err != nil {
		t.Fatal(err)
	}
	if want := number(s.headlines[0].ratio[64]) + "×"; !slices.Contains(chart.Texts, want) {
		t.Errorf("the chart says %q, without the first ratio %s", chart.Texts, want)
	}
}

func TestWrongAnswerFailsOnlyItsRow(t *testing.T) {
	answering := func(right bool) row {
		peer := side{name: "peer", target: targets{64: 1}, call: func(context.Context, job) error { return expect(right, nil) }}
		return row{sides: func(*lab) []side { return []side{ours(func(context.Context, job) error { return nil }), peer} }}
	}
	s := briefly("")
	s.throughput([]row{answering(false), answering(true)})
	if len(s.failures) != 1 || !errors.Is(s.failures[0], errWrongAnswer) || len(s.headlines) != 1 {
		t.Errorf("got failures %v and %d results, want one wrong answer and one result", s.failures, len(s.headlines))
	}
}

func TestLockThatExcludesNobodyFails(t *testing.T) {
	open := locker{"open", func(_ context.Context, _ string, work func()) error {
		work()
		return nil
	}}
	rig.Eventually(t, "two holders are noticed", func() bool {
		return inLab(func(l *lab) { contend(l, []locker{open}, 8, 0, 20*time.Millisecond) }) != nil
	})
}
