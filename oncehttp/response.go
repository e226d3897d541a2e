package oncehttp

import (
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
)

// A response is what a handler answered. It holds the handler's edits to the headers, not the headers, so that a
// replay keeps what outer middleware set for the retry, such as its request ID and CORS headers.
type response struct {
	status   int
	lost     bool // the body was too large, or went over a hijacked connection
	headers  []edit
	trailers []edit
	body     []byte
}

type edit struct {
	action editAction
	name   string
	values []string
}

// An editAction is stored by its number.
type editAction byte

const (
	setValues editAction = iota
	addValues
	deleteName
)

// editsBetween returns the edits that turn the headers before into after.
func editsBetween(before, after http.Header) []edit {
	edits := make([]edit, 0, len(after))
	for name, values := range after {
		old, existed := before[name]
		switch {
		case existed && slices.Equal(old, values):
		case len(old) > 0 && len(values) > len(old) && slices.Equal(old, values[:len(old)]):
			edits = append(edits, edit{addValues, name, slices.Clone(values[len(old):])})
		default:
			edits = append(edits, edit{setValues, name, slices.Clone(values)})
		}
	}
	for name := range before {
		if _, kept := after[name]; !kept {
			edits = append(edits, edit{action: deleteName, name: name})
		}
	}
	return edits
}

func applyEdits(header http.Header, edits []edit) {
	for _, e := range edits {
		switch e.action {
		case setValues:
			header[e.name] = e.values
		case addValues:
			header[e.name] = slices.Concat(header[e.name], e.values)
		case deleteName:
			delete(header, e.name)
		}
	}
}

// replayable returns the edits that a retry may see: no cookie, and nothing about the first connection or the quota then.
func replayable(edits []edit) []edit {
	var hopByHop []string
	for _, e := range edits {
		if strings.EqualFold(e.name, "Connection") {
			hopByHop = slices.AppendSeq(hopByHop, listItems(e.values))
		}
	}
	private := func(e edit) bool {
		switch http.CanonicalHeaderKey(strings.TrimPrefix(e.name, http.TrailerPrefix)) {
		case "Set-Cookie", "Set-Cookie2", "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info",
			"Proxy-Authorization", "Proxy-Connection", "Te", "Transfer-Encoding", "Upgrade", "Ratelimit":
			return true
		}
		return slices.ContainsFunc(hopByHop, func(name string) bool { return strings.EqualFold(name, e.name) })
	}
	if !slices.ContainsFunc(edits, private) {
		return edits
	}
	return slices.DeleteFunc(slices.Clone(edits), private)
}

// replay answers a retry. Errors from writing are dropped: they mean that the client has gone.
func (resp *response) replay(w http.ResponseWriter, r *http.Request) {
	headers, trailers, unpacked := resp.unpackedFor(r)
	header := w.Header()
	applyEdits(header, headers)
	header[ReplayedHeader] = []string{"true"}
	w.WriteHeader(resp.status)
	if unpacked != nil {
		_, _ = io.Copy(w, unpacked)
	} else {
		_, _ = w.Write(resp.body)
	}
	applyEdits(header, trailers)
}

// listItems yields the items of a header that is a list with commas.
func listItems(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for item := range strings.SplitSeq(line, ",") {
				if !yield(strings.TrimSpace(item)) {
					return
				}
			}
		}
	}
}
