// Tally reads the output of "go test -json". It prints each package's result,
// the output of tests that did not pass, and a total. A skipped test is a failure.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
)

type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

type name struct{ pkg, test string }

type tally struct {
	out            io.Writer
	unfinished     map[name][]byte // the output so far
	failures       map[string]int  // by package, in its current run
	passed, failed int
}

func main() {
	if !run(os.Stdin, os.Stdout) {
		os.Exit(1)
	}
}

func run(in io.Reader, out io.Writer) (ok bool) {
	t := &tally{out: out, unfinished: map[name][]byte{}, failures: map[string]int{}}
	for lines := bufio.NewReader(in); ; {
		line, err := lines.ReadBytes('\n')
		var e event
		if json.Unmarshal(line, &e) == nil {
			t.add(e)
		} else {
			fmt.Fprintf(out, "%s", line)
		}
		if err != nil {
			break
		}
	}
	fmt.Fprintf(out, "%d passed, %d failed\n", t.passed, t.failed)
	return t.passed > 0 && t.failed == 0
}

func (t *tally) add(e event) {
	id := name{e.Package, e.Test}
	switch e.Action {
	case "build-output":
		fmt.Fprint(t.out, e.Output)
	case "output":
		t.unfinished[id] = append(t.unfinished[id], e.Output...)
	case "pass", "fail", "skip":
		switch {
		case e.Test == "":
			t.endPackage(e)
		case e.Action == "pass":
			t.passed++
		default:
			t.fail(id)
		}
		delete(t.unfinished, id)
	}
}

func (t *tally) endPackage(e event) {
	switch e.Action {
	case "pass":
		fmt.Fprintf(t.out, "ok   %s %.1fs\n", e.Package, e.Elapsed)
	case "fail":
		for id := range t.unfinished {
			if id.pkg == e.Package && id.test != "" {
				t.fail(id) // cut short by a panic or the time limit
			}
		}
		if t.failures[e.Package] == 0 {
			t.failed++ // it did not build, or its TestMain failed
		}
		fmt.Fprintf(t.out, "%s", t.unfinished[name{pkg: e.Package}])
	}
	delete(t.failures, e.Package)
}

func (t *tally) fail(id name) {
	t.failed++
	t.failures[id.pkg]++
	fmt.Fprintf(t.out, "%s", t.unfinished[id])
	delete(t.unfinished, id)
}
