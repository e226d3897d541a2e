package record

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/lua"
)

// scanEvery is how often the journal is checked against the keys. It lacks the runs of
// earlier releases, and those whose entry a server has lost or refused.
const scanEvery = 24 * time.Hour

var errEnough = errors.New("the caller has seen enough")

// A Search looks for the runs in doubt.
type Search struct {
	Runner   *runner.Runner
	Names    keys.Namer
	Wanted   func(key string) bool            // is the key that of a run's record?
	Found    func(key string, seen Seen) bool // is called once for each, until it returns false
	Progress func(records int)                // may be nil

	records int
	found   map[string]bool
}

// Run reads the journal. It scans as well if scan is set, or if nobody has for a day.
func (s *Search) Run(ctx context.Context, scan bool) error {
	s.found = make(map[string]bool)
	err := s.readJournal(ctx)
	if err == nil && !scan {
		var recent string
		recent, err = s.Runner.Do(ctx, runner.NewOp(lua.Flag, s.Names.Scanned(), ""))
		scan = recent == "0"
	}
	if err == nil && scan {
		err = s.scan(ctx)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (s *Search) readJournal(ctx context.Context) error {
	for lines, err := range s.Runner.Journal(ctx) {
		if err != nil {
			return err
		}
		var names []string
		for _, line := range lines {
			names = append(names, line.Keys...)
		}
		open, _, err := s.examine(ctx, names)
		if err != nil {
			return err
		}
		var settled []*runner.Op
		for _, line := range lines {
			if op := line.Prune(); op != nil && !slices.ContainsFunc(line.Keys, func(key string) bool { return open[key] > 0 }) {
				settled = append(settled, op)
			}
		}
		_ = s.Runner.DoAll(ctx, settled) // a reader need not be allowed to write
	}
	return nil
}

func (s *Search) scan(ctx context.Context) error {
	complete := true
	for names, err := range s.Runner.Scan(ctx, s.Names.Pattern("")) {
		if err != nil {
			return err
		}
		open, missed, err := s.examine(ctx, slices.DeleteFunc(names, func(name string) bool { return !s.Wanted(name) }))
		if err != nil {
			return err
		}
		ops := make([]*runner.Op, len(missed))
		for i, name := range missed {
			ops[i] = StatusOp(name, false).Journaled(open[name])
		}
		complete = s.Runner.DoAll(ctx, ops) == nil && complete && !slices.ContainsFunc(ops, (*runner.Op).Unjournaled)
	}
	if complete {
		_, _ = s.Runner.Do(ctx, runner.NewOp(lua.Flag, s.Names.Scanned(), lua.Millis(scanEvery))) // or else the next reader scans
	}
	return nil
}

// examine returns how long each of the records that are running or in doubt has left, and which are newly found.
func (s *Search) examine(ctx context.Context, names []string) (open map[string]time.Duration, found []string, _ error) {
	open = make(map[string]time.Duration)
	for names := range slices.Chunk(names, 1000) {
		ops := make([]*runner.Op, len(names))
		for i, name := range names {
			ops[i] = StatusOp(name, false)
		}
		if err := s.Runner.DoAll(ctx, ops); err != nil {
			return nil, nil, err
		}
		for i, name := range names {
			seen, ttl, _ := ParseStatus(ops[i].Reply()) // one foreign value must not hide the runs beside it
			if seen.State == Running || seen.State == Unknown {
				open[name] = max(ttl, time.Minute)
			}
			if seen.State == Unknown && !s.found[name] {
				if s.found[name], found = true, append(found, name); !s.Found(name, seen) {
					return nil, nil, errEnough
				}
			}
		}
		if s.records += len(names); s.Progress != nil {
			s.Progress(s.records)
		}
	}
	return open, found, nil
}
