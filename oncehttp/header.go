package oncehttp

import (
	"errors"
	"net/http"
	"strings"

	"github.com/onceward/onceward/adapter"
)

// The names that clients and servers agree on.
const (
	KeyHeader      = "Idempotency-Key"     // a request's key
	TokenHeader    = "Onceward-Token"      // a request's token
	TokenField     = "onceward_token"      // a form's token
	ReplayedHeader = "Idempotent-Replayed" // "true" on a response that was given before
)

var errBadQuoting = errors.New("the key is not a well-formed quoted string")

// headerKey returns the key in the lines of a header, or "" if there are none. The draft standard wants a quoted
// string, but most clients send it bare; and a proxy may have joined repeated lines with commas.
func headerKey(lines []string) (string, error) {
	keys := make([]string, 0, 2)
	for _, rest := range lines {
		for more := true; more; {
			var key string
			if rest = strings.TrimLeft(rest, " \t"); strings.HasPrefix(rest, `"`) {
				var err error
				if key, rest, err = cutQuoted(rest); err != nil {
					return "", err
				}
				rest, more = afterParameters(rest)
			} else {
				key, rest, more = strings.Cut(rest, ",")
				key = strings.TrimRight(key, " \t")
			}
			keys = append(keys, key)
		}
	}
	return adapter.OneKey(keys)
}

// cutQuoted reads the RFC 8941 string at the start of s. Only parameters or another item may follow it.
func cutQuoted(s string) (text, rest string, err error) {
	unquoted := make([]byte, 0, 64)
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '"':
			if rest = strings.TrimLeft(s[i+1:], " \t"); rest != "" && rest[0] != ';' && rest[0] != ',' {
				return "", "", errBadQuoting
			}
			return string(unquoted), rest, nil
		case '\\':
			if i++; i == len(s) || (s[i] != '"' && s[i] != '\\') {
				return "", "", errBadQuoting
			}
		}
		unquoted = append(unquoted, s[i])
	}
	return "", "", errBadQuoting
}

// afterParameters returns what follows the comma that ends an item, if there is one. A parameter's quoted value may hold others.
func afterParameters(s string) (rest string, more bool) {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '"':
			quoted = !quoted
		case s[i] == '\\' && quoted:
			i++
		case s[i] == ',' && !quoted:
			return s[i+1:], true
		}
	}
	return "", false
}

// isSafe reports whether a method only reads, and so needs no key. Go's client takes an empty one for GET.
func isSafe(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return true
	}
	return false
}
