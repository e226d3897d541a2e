package oncehttp

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// unpack returns a reader of what data holds, or nil if its Content-Encoding is none that the standard library has.
func unpack(encoding []string, data []byte) io.Reader {
	var plain io.Reader
	var err error
	switch codingOf(strings.Join(encoding, ",")) {
	case "gzip":
		plain, err = gzip.NewReader(bytes.NewReader(data))
	case "deflate":
		plain, err = zlib.NewReader(bytes.NewReader(data))
	}
	if err != nil {
		return nil
	}
	return plain
}

func codingOf(name string) string {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), "x-")
}

// unpackBody returns what a request's body unpacks to, or the body itself if it does not unpack.
func unpackBody(r *http.Request, body []byte, limit int64) ([]byte, error) {
	encoding := r.Header["Content-Encoding"]
	plain := unpack(encoding, body)
	if plain == nil {
		return body, nil
	}
	// It is measured first, so that a small body that unpacks without end takes no memory.
	size, err := io.Copy(io.Discard, io.LimitReader(plain, limit+1))
	if size > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	if err != nil {
		return body, nil //nolint:nilerr // It counts as its bytes.
	}
	unpacked := make([]byte, size)
	_, err = io.ReadFull(unpack(encoding, body), unpacked)
	return unpacked, err
}

// accepts reports whether r's Accept-Encoding allows a coding.
func accepts(r *http.Request, coding string) (accepted bool) {
	for item := range listItems(r.Header["Accept-Encoding"]) {
		name, weight, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(item, " ", "")), ";q=")
		q, err := strconv.ParseFloat(weight, 64)
		if codingOf(name) == coding {
			return err != nil || q > 0
		} else if name == "*" {
			accepted = err != nil || q > 0
		}
	}
	return accepted
}

// offerGzipOnly keeps a handler from choosing a coding that could not be unpacked for a retry. r is its own copy.
func offerGzipOnly(r *http.Request) {
	offer := []string{"identity"}
	if accepts(r, "gzip") {
		offer[0] = "gzip"
	}
	if asked := r.Header["Accept-Encoding"]; asked != nil && !slices.Equal(asked, offer) {
		r.Header = maps.Clone(r.Header)
		r.Header["Accept-Encoding"] = offer
	}
}

// unpackedFor returns the edits and the body that a retry gets if it does not accept the response's coding.
// Otherwise the body is nil.
func (resp *response) unpackedFor(r *http.Request) (headers, trailers []edit, body io.Reader) {
	for _, e := range resp.headers {
		if strings.EqualFold(e.name, "Content-Encoding") && !accepts(r, codingOf(strings.Join(e.values, ","))) {
			body = unpack(e.values, resp.body)
		}
	}
	if body == nil {
		return resp.headers, resp.trailers, nil
	}
	return slices.DeleteFunc(slices.Clone(resp.headers), describesBytes), slices.DeleteFunc(slices.Clone(resp.trailers), describesBytes), body
}

// describesBytes reports whether a header is true only of the body as it was packed.
func describesBytes(e edit) bool {
	switch http.CanonicalHeaderKey(strings.TrimPrefix(e.name, http.TrailerPrefix)) {
	case "Content-Encoding", "Content-Length", "Etag", "Content-Digest", "Repr-Digest", "Digest", "Content-Md5":
		return true
	}
	return false
}
