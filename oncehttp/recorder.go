package oncehttp

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
)

// A recorder is the handler's ResponseWriter. It holds the response back until the outcome is stored, so that a
// client which acts on the answer at once, by correcting a refused form say, finds the record settled. A handler
// that flushes or outgrows the limit is passed through from then on.
type recorder struct {
	response
	client http.ResponseWriter
	header http.Header // the handler's own copy, which outer middleware cannot change as the response goes by
	limit  int

	// open is the address of header until the response begins. The goroutines of a batch's parts read it.
	open atomic.Uintptr

	passing  bool // the client has the status and the body so far
	detached bool // the handler has returned, and nothing more is recorded
}

func isFinal(status int) bool { return status >= 200 || status == http.StatusSwitchingProtocols }

func (rec *recorder) Header() http.Header {
	if rec.detached {
		return rec.client.Header()
	}
	if rec.header == nil {
		rec.header = rec.client.Header().Clone()
		rec.open.Store(reflect.ValueOf(rec.header).Pointer())
	}
	return rec.header
}

// awaits reports whether header is that of rec's response, and the response has yet to begin.
func (rec *recorder) awaits(header http.Header) bool {
	return rec.open.Load() == reflect.ValueOf(header).Pointer()
}

func (rec *recorder) WriteHeader(status int) {
	switch {
	case rec.detached:
		rec.client.WriteHeader(status)
	case rec.status != 0:
	case status < 100 || status > 999:
		panic(fmt.Sprintf("invalid WriteHeader code %v", status)) // as net/http does, and before it is stored
	case !isFinal(status):
		rec.inform(status)
	default:
		rec.status = status
		rec.headers = editsBetween(rec.client.Header(), rec.Header())
		rec.open.Store(0)
	}
}

// inform sends an interim response, such as 103 Early Hints, and puts the outer headers back as they were.
func (rec *recorder) inform(status int) {
	header := rec.client.Header()
	outer := header.Clone()
	maps.Copy(header, rec.Header())
	rec.client.WriteHeader(status)
	clear(header)
	maps.Copy(header, outer)
}

func (rec *recorder) Write(p []byte) (int, error) {
	if rec.detached {
		return rec.client.Write(p)
	}
	rec.WriteHeader(http.StatusOK)
	if len(rec.body)+len(p) > rec.limit {
		rec.lose()
	}
	if rec.lost {
		return rec.client.Write(p)
	}
	rec.body = append(rec.body, p...)
	if rec.passing {
		// If the client has gone, the handler must still write the rest, for the retry.
		_, _ = rec.client.Write(p)
	}
	return len(p), nil
}

// FlushError is what http.ResponseController calls.
func (rec *recorder) FlushError() error {
	if !rec.detached {
		rec.WriteHeader(http.StatusOK)
		rec.pass()
	}
	err := http.NewResponseController(rec.client).Flush()
	if rec.lost || errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

func (rec *recorder) Flush() { _ = rec.FlushError() }

func (rec *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if rec.status != 0 {
		rec.pass()
	}
	conn, buffered, err := http.NewResponseController(rec.client).Hijack()
	if err == nil {
		rec.status, rec.passing = cmp.Or(rec.status, http.StatusOK), true
		rec.lose()
	}
	return conn, buffered, err
}

// Unwrap lets http.ResponseController set deadlines.
func (rec *recorder) Unwrap() http.ResponseWriter { return rec.client }

// pass sends what is held back.
func (rec *recorder) pass() {
	if rec.passing {
		return
	}
	rec.passing = true
	applyEdits(rec.client.Header(), rec.headers)
	rec.client.WriteHeader(rec.status)
	if len(rec.body) > 0 {
		_, _ = rec.client.Write(rec.body)
	}
}

func (rec *recorder) lose() {
	rec.pass()
	rec.lost, rec.body = true, nil
}

// complete returns the response of a handler that has returned.
func (rec *recorder) complete() *response {
	if rec.status == 0 {
		// net/http sends the 200 by itself. Until then a framework's outer error handler may still answer.
		rec.WriteHeader(http.StatusOK)
		applyEdits(rec.client.Header(), rec.headers)
		rec.passing = true
	}
	for name := range listItems(rec.header["Trailer"]) {
		if name = http.CanonicalHeaderKey(name); rec.header[name] != nil {
			rec.trailers = append(rec.trailers, edit{setValues, name, rec.header[name]})
		}
	}
	for name, values := range rec.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			rec.trailers = append(rec.trailers, edit{setValues, name, values})
		}
	}
	return &rec.response
}

// deliver gives the client the rest of a complete response.
func (rec *recorder) deliver() {
	rec.pass()
	applyEdits(rec.client.Header(), rec.trailers)
}
