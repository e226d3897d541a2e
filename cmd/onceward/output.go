package main

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"
)

// Keys, results and lock names are chosen by a service's users. Whatever comes
// from Redis passes through this file, so that it stays text on a terminal.

// visible spells out the bytes of everything that is not a printable character.
func visible(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsPrint(r) && r != utf8.RuneError {
			out.WriteRune(r)
		} else {
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&out, `\x%02x`, b)
			}
		}
		text = text[size:]
	}
	return out.String()
}

func printable(text string) bool { return visible(text) == text }

var plainWord = regexp.MustCompile(`^[\w.,:/@%+-]+$`)

// shellWord quotes text so that it can be pasted into a shell as one argument.
func shellWord(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case printable(text):
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return "$'" + visible(strings.NewReplacer(`\`, `\x5c`, `'`, `\x27`).Replace(text)) + "'"
}

// printJSON prints one line. It also escapes what encoding/json lets through: DEL,
// the C1 controls, and the characters that reorder text.
func printJSON[T any](w io.Writer, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var line []byte
	for _, r := range string(encoded) {
		if strconv.IsPrint(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err = w.Write(append(line, '\n'))
	return err
}

// A table prints rows in columns when it is flushed.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = visible(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// printList prints items as JSON lines, or as a table whose first row is heads.
func printList[T interface{ cells() []string }](a *app, items []T, heads ...string) error {
	if a.json {
		for _, item := range items {
			if err := printJSON(a.stdout, item); err != nil {
				return err
			}
		}
		return nil
	}
	t := newTable(a.stdout)
	if len(items) > 0 {
		t.row(heads...)
	}
	for _, item := range items {
		t.row(item.cells()...)
	}
	return t.Flush()
}

// A URL that is typed in the wrong place comes back in the parser's complaint.
var credentials = regexp.MustCompile(`(://|password=)(\\.|[^"\\])+`)

func errorLine(err error) string {
	text := strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "onceward: ", "")), " ")
	if err != errBadURL { //nolint:errorlint // Only its own text is known to hold no password.
		text = credentials.ReplaceAllString(text, "$1***")
	}
	return visible(text)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
