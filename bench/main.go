// Command bench measures Onceward beside its peers, on servers that it starts,
// and prints Markdown. Run with no flags, it also draws docs/performance.svg.
//
//	go run . -rows '^First$' -callers 64 -rounds 9
//	go run . -rows 'Do, first' -callers 64 -round 2s -cpuprofile cpu.out
//
// It exits with 1 if a call failed or gave a wrong answer. A missed target is
// only reported.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A session is one run of the program: what was asked for, and what was found.
type session struct {
	rows         *regexp.Regexp
	callers      []int // in place of each row's own
	rounds       int
	round        time.Duration
	chart        string
	cpuProfile   string
	allocProfile string

	tried     int // rows
	headlines []*headline
	failures  []error
}

func main() {
	slog.SetLogLoggerLevel(slog.LevelError) // or each row warns that its Redis has no replica
	if err := parseFlags().run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func parseFlags() *session {
	s := &session{rows: regexp.MustCompile(""), rounds: 11}
	flag.Func("rows", "measure only the rows whose names match this `regexp`", func(text string) (err error) {
		s.rows, err = regexp.Compile(text)
		return err
	})
	flag.Func("callers", "`numbers` of callers, such as 1,64, in place of each row's own", func(text string) error {
		for field := range strings.SplitSeq(text, ",") {
			n, err := parseCount(field)
			if err != nil {
				return err
			}
			s.callers = append(s.callers, n)
		}
		return nil
	})
	flag.Func("rounds", "`number` of rounds a side (default 11)", func(text string) (err error) {
		s.rounds, err = parseCount(text)
		return err
	})
	flag.DurationVar(&s.round, "round", 250*time.Millisecond, "length of a round; latency and hot lock rounds are multiples of it")
	flag.StringVar(&s.chart, "chart", "", "draw the chart in this `file`")
	flag.StringVar(&s.cpuProfile, "cpuprofile", "", "leave the peers out, and write a CPU profile to this `file`")
	flag.StringVar(&s.allocProfile, "allocprofile", "", "leave the peers out, and write an allocation profile to this `file`")
	flag.Parse()
	if flag.NArg() > 0 || s.round <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	if flag.NFlag() == 0 {
		s.chart = "../docs/performance.svg"
	}
	return s
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a whole number above zero", text)
	}
	return n, nil
}

func (s *session) run() error {
	began := time.Now()
	machine, err := s.describe()
	if err != nil {
		return err
	}
	if err := s.profile(s.measure); err != nil {
		return err
	}
	if s.tried == 0 {
		return fmt.Errorf("no row's name matches %q", s.rows)
	}
	s.summarize()
	fmt.Printf("\nThe run took %s.\n", time.Since(began).Round(time.Second))
	if s.chart != "" && len(s.failures) == 0 {
		return drawChart(s.chart, machine, s.headlines)
	}
	return errors.Join(s.failures...)
}

func (s *session) measure() {
	s.throughput(slices.Concat(firstRows(), doRows(), flowRows(), tokenRows(), windowRows(), lockRows(), httpRows(), grpcRows(), sqlRows()))
	s.latency(latencyRows())
	s.hotLock()
	s.lockTraffic()
	s.recordSize()
	s.localWindow()
}

// try gives the named row a lab of its own, if the row was asked for. A row that
// fails does not stop the others.
func (s *session) try(name string, measure func(*lab)) {
	if !s.rows.MatchString(name) {
		return
	}
	s.tried++
	if err := inLab(measure); err != nil {
		s.failures = append(s.failures, fmt.Errorf("FAILED %s: %w", name, err))
	}
}

func (s *session) withoutPeers() bool { return s.cpuProfile != "" || s.allocProfile != "" }

func (s *session) profile(work func()) error {
	if s.cpuProfile != "" {
		file, err := os.Create(s.cpuProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	work()
	if s.allocProfile == "" {
		return nil
	}
	file, err := os.Create(s.allocProfile)
	if err != nil {
		return err
	}
	runtime.GC() // the profile is as of the last collection
	return errors.Join(pprof.Lookup("allocs").WriteTo(file, 0), file.Close())
}
