package rig

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"strconv"
	"strings"
)

// A Match picks commands by their bytes on the wire. It sees one command of a pipeline at a time.
type Match func(command []byte) bool

// Containing matches a command that holds all of the given texts, such as a key or a prefix.
// It never matches the bookkeeping that travels beside a call: health checks and the journal.
func Containing(texts ...string) Match {
	return func(command []byte) bool {
		return !bytes.Contains(command, []byte("server:{")) && !slices.ContainsFunc(texts, func(text string) bool { return !bytes.Contains(command, []byte(text)) })
	}
}

// Named matches a command by any of the given names, in any letter case.
func Named(names ...string) Match {
	return func(command []byte) bool {
		lines := bytes.SplitN(command, []byte("\r\n"), 4) // count, length, name, the rest
		return len(lines) == 4 && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, string(lines[2])) })
	}
}

// wasTurnedAway reports whether a reply says that the command did not run, and should be sent again.
func wasTurnedAway(reply []byte) bool {
	return slices.ContainsFunc([]string{"-NOSCRIPT", "-MOVED", "-ASK", "-TRYAGAIN"}, func(code string) bool {
		return bytes.HasPrefix(reply, []byte(code))
	})
}

// readBurst reads RESP values until no more have arrived: a whole pipeline, as a rule.
func readBurst(r *bufio.Reader) (values [][]byte, err error) {
	for len(values) == 0 || r.Buffered() > 0 {
		value, err := appendValue(nil, r)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// appendValue appends the bytes of one RESP2 or RESP3 value.
func appendValue(value []byte, r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	value = append(value, line...)
	kind := line[0]
	if !strings.ContainsRune("$=!*~>%", rune(kind)) {
		return value, nil
	}
	size, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
	if err != nil || size < 0 {
		return value, err
	}
	switch kind {
	case '$', '=', '!':
		start := len(value)
		value = append(value, make([]byte, size+len("\r\n"))...)
		_, err = io.ReadFull(r, value[start:])
		return value, err
	case '%':
		size *= 2
	}
	for range size {
		if value, err = appendValue(value, r); err != nil {
			return nil, err
		}
	}
	return value, nil
}
