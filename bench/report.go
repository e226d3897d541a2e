package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/testkit/rig"
)

// A table prints Markdown a line at a time, and nothing at all if it gets no lines.
type table struct{ head string }

func newTable(title, note string, columns ...string) *table {
	return &table{fmt.Sprintf("\n## %s\n\n%s\n\n%s|%s\n", title, note, line(columns), strings.Repeat("---|", len(columns)))}
}

func (t *table) add(cells ...string) {
	fmt.Print(t.head, line(cells))
	t.head = ""
}

func line(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// number writes three significant digits, or a whole number with commas.
func number(x float64) string {
	switch size := math.Abs(x); {
	case size < 10:
		return fmt.Sprintf("%.2f", x)
	case size < 100:
		return fmt.Sprintf("%.1f", x)
	}
	text := strconv.FormatFloat(x, 'f', 0, 64)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func duration(seconds float64) string {
	switch {
	case seconds < 1e-6:
		return number(seconds*1e9) + " ns"
	case seconds < 1e-3:
		return number(seconds*1e6) + " µs"
	}
	return number(seconds*1e3) + " ms"
}

// floor judges a figure that may not be under its target.
func floor(got, target float64) string { return verdict("≥", target, got >= target) }

// ceiling judges a figure that may not be over its target.
func ceiling(got, target float64) string { return verdict("≤", target, got <= target) }

// judged writes a figure with its verdict.
func judged(got float64, judge func(got, target float64) string, target float64) string {
	return number(got) + " (" + judge(got, target) + ")"
}

func verdict(sign string, target float64, met bool) string {
	switch {
	case target == 0: // there is none
		return ""
	case met:
		return fmt.Sprintf("%s %g met", sign, target)
	}
	return fmt.Sprintf("%s %g **missed**", sign, target)
}

// A headline is how Onceward did against a peer that it has targets against.
type headline struct {
	row, peer string
	target    targets
	ratio     map[int]float64 // by number of callers
}

func (s *session) noteHeadline(r row, peer side, callers int, ratio float64) {
	if peer.target[callers] == 0 {
		return
	}
	i := slices.IndexFunc(s.headlines, func(h *headline) bool { return h.row == r.name && h.peer == peer.name })
	if i < 0 {
		i = len(s.headlines)
		s.headlines = append(s.headlines, &headline{r.name, peer.name, peer.target, map[int]float64{}})
	}
	s.headlines[i].ratio[callers] = ratio
}

func (s *session) summarize() {
	t := newTable("Targets", "Onceward's calls a second over the peer's, from the first table.",
		"Onceward", "Peer", "1 caller", "64 callers", "512 callers")
	for _, h := range s.headlines {
		cells := []string{h.row, h.peer}
		for _, callers := range allCallers {
			cell := ""
			if ratio, measured := h.ratio[callers]; measured {
				cell = judged(ratio, floor, h.target[callers])
			}
			cells = append(cells, cell)
		}
		t.add(cells...)
	}
}

// describe prints what the figures were measured on, and returns the gist of it.
func (s *session) describe() (machine string, err error) {
	err = inLab(func(l *lab) {
		var idle figures
		if !s.withoutPeers() { // it would crowd an allocation profile
			idle = row{}.saturate(l, side{call: func(context.Context, job) error { return nil }}, 1, s.round/5)
		}
		server := l.redis(rig.Single).rig.Servers[0]
		product := "Redis " + server.Info("redis_version")
		if version := server.Info("valkey_version"); version != "" {
			product = "Valkey " + version
		}
		machine = fmt.Sprintf("%s, %d cores shared by the callers and %s", processor(), runtime.NumCPU(), product)
		fmt.Printf("# Benchmarks\n\n- %s, on loopback, with no persistence; %s.\n", machine, server.Info("os"))
		fmt.Printf("- %s; %s.\n", runtime.Version(), strings.Join(peerVersions(), ", "))
		fmt.Printf("- Medians of %d interleaved rounds of %s. Every answer is checked, and every caller's context can be cancelled.\n", s.rounds, s.round)
		if idle != nil {
			fmt.Printf("- Each side's figures include the harness's own %s and %.0f allocation a call.\n", duration(1/idle[perSecond]), idle[allocations])
		}
	})
	return machine, err
}

func processor() string {
	text, _ := os.ReadFile("/proc/cpuinfo")
	if match := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return runtime.GOARCH
}

func peerVersions() (versions []string) {
	build, _ := debug.ReadBuildInfo()
	peer := regexp.MustCompile(`/(go-redis|rueidis|redsync|redislock|redis_rate|fiber|storage/redis|grpc|pgx)(/v\d+)?$`)
	for _, module := range build.Deps {
		if match := peer.FindStringSubmatch(module.Path); match != nil {
			versions = append(versions, match[1]+" "+module.Version)
		}
	}
	return versions
}
