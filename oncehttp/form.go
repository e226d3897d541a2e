package oncehttp

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// A formField has its name unescaped, and its value as it was sent.
type formField struct {
	name  string
	value []byte
}

// formFields is url.ParseQuery without a copy of the values, which may be large. It returns
// the fields whose names parse, and whether that is all of them.
func formFields(body []byte) (fields []formField, all bool) {
	if bytes.Count(body, []byte("&")) >= maxParts {
		return nil, false
	}
	all = true
	for pair := range bytes.SplitSeq(body, []byte("&")) {
		escaped, value, _ := bytes.Cut(pair, []byte("="))
		if name, err := url.QueryUnescape(string(escaped)); err != nil || bytes.IndexByte(pair, ';') >= 0 {
			all = false
		} else if len(pair) > 0 {
			fields = append(fields, formField{name, value})
		}
	}
	return fields, all
}

// writeForm writes what url.Values.Encode would make of a form, and reports whether it parses.
func writeForm(w io.Writer, body []byte) bool {
	fields, all := formFields(body)
	if !all {
		return false
	}
	slices.SortStableFunc(fields, func(a, b formField) int { return strings.Compare(a.name, b.name) })
	out := make([]byte, 0, 1<<10)
	for i, field := range fields {
		if i > 0 {
			out = append(out, '&')
		}
		out = append(append(out, url.QueryEscape(field.name)...), '=')
		for rest := field.value; len(rest) > 0; rest = rest[1:] {
			c := [1]byte{rest[0]}
			switch c[0] {
			case '+':
				c[0] = ' '
			case '%':
				if n, _ := hex.Decode(c[:], rest[1:min(3, len(rest))]); n == 0 {
					return false
				}
				rest = rest[2:]
			}
			if out = append(out, escapes()[c[0]]...); len(out) > 1000 {
				_, _ = w.Write(out)
				out = out[:0]
			}
		}
	}
	_, _ = w.Write(out)
	return true
}

// escapes has url.QueryEscape of each byte.
var escapes = sync.OnceValue(func() *[256]string {
	var all [256]string
	for c := range all {
		all[c] = url.QueryEscape(string([]byte{byte(c)}))
	}
	return &all
})
