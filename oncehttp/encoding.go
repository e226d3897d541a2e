package oncehttp

import (
	"encoding/binary"
	"errors"
)

// The stored form of a response. Numbers are unsigned varints, and a text is its length and its bytes.
//
//	response = version, status, lost (0 or 1), edits (headers), edits (trailers), the body to the end
//	edits    = count, then for each: action, name, count of values, values
const encodingVersion = 1

var errUnreadable = errors.New("oncehttp: the stored response is damaged, or was written by a later release")

type codec struct{}

// Marshal leaves out what a retry may not see.
func (codec) Marshal(resp *response) ([]byte, error) {
	var lost byte
	if resp.lost {
		lost = 1
	}
	const usualHeaders = 160
	stored := append(make([]byte, 0, usualHeaders+len(resp.body)), encodingVersion)
	stored = append(binary.AppendUvarint(stored, uint64(resp.status)), lost)
	stored = appendEdits(stored, replayable(resp.headers))
	stored = appendEdits(stored, replayable(resp.trailers))
	return append(stored, resp.body...), nil
}

func appendEdits(dst []byte, edits []edit) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(edits)))
	for _, e := range edits {
		dst = appendText(append(dst, byte(e.action)), e.name)
		dst = binary.AppendUvarint(dst, uint64(len(e.values)))
		for _, value := range e.values {
			dst = appendText(dst, value)
		}
	}
	return dst
}

// Unmarshal returns a response whose body shares data's memory.
func (codec) Unmarshal(data []byte) (*response, error) {
	d := decoder{rest: data}
	if d.number(encodingVersion) != encodingVersion {
		return nil, errUnreadable
	}
	resp := &response{status: d.number(999), lost: d.number(1) == 1, headers: d.edits(), trailers: d.edits()}
	if resp.body = d.rest; d.failed || !isFinal(resp.status) {
		return nil, errUnreadable
	}
	return resp, nil
}

// A decoder returns zeros once it has failed.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number(most int) int {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > uint64(most) {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return int(n)
}

// count reads how many things follow, each of a byte or more.
func (d *decoder) count() int {
	n := d.number(len(d.rest))
	if n > len(d.rest) {
		d.rest, d.failed = nil, true
		return 0
	}
	return n
}

func (d *decoder) text() string {
	n := d.count()
	text := string(d.rest[:n])
	d.rest = d.rest[n:]
	return text
}

func (d *decoder) edits() []edit {
	edits := make([]edit, d.count())
	for i := range edits {
		e := &edits[i]
		e.action = editAction(d.number(int(deleteName)))
		e.name = d.text()
		e.values = make([]string, d.count())
		for j := range e.values {
			e.values[j] = d.text()
		}
	}
	return edits
}
