package oncehttp

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/onceward/onceward/internal/canonjson"
)

const formType = "application/x-www-form-urlencoded"

// How a body was read. The mark keeps the bytes of one body from passing for the meaning of another.
const (
	asBytes     = 'b'
	asJSON      = 'j'
	asForm      = 'f'
	asMultipart = 'm'
)

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// Fingerprint is the default for [Config.Fingerprint]: a SHA-256 hash of the request's method, path, query, media
// type and body. JSON, forms and multipart bodies count by their meaning, so spacing, escaping, the order of names
// and the boundary make no difference. Any other body, and one that does not parse, counts as its bytes.
//
// It fails on JSON nested more than 1,000 levels deep. Fingerprints are stored, so they are the same in every release.
func Fingerprint(r *http.Request, body []byte) ([]byte, error) {
	buf := scratch.Get().(*[]byte)
	defer scratch.Put(buf)
	text, err := appendBody(appendTarget((*buf)[:0], r), r, body)
	if err != nil {
		return nil, err
	}
	*buf = text
	sum := sha256.Sum256(text)
	return sum[:], nil
}

func appendTarget(dst []byte, r *http.Request) []byte {
	dst = appendText(dst, r.Method)
	dst = appendText(dst, r.URL.Path)

	// The path as it was sent counts too: http.StripPrefix makes /v1/pay and /v2/pay alike, and decoding a/b and a%2Fb.
	sent, _, _ := strings.Cut(r.RequestURI, "?")
	if !strings.HasPrefix(sent, "/") {
		sent = r.URL.EscapedPath()
	}
	dst = binary.AppendUvarint(dst, uint64(strings.Count(sent, "/")))
	for segment := range strings.SplitSeq(sent, "/") {
		if decoded, err := url.PathUnescape(segment); err == nil {
			segment = decoded
		}
		dst = appendText(dst, segment)
	}

	query := r.URL.RawQuery
	if query != "" {
		if values, err := url.ParseQuery(query); err == nil {
			query = values.Encode()
		}
	}
	return appendText(dst, query)
}

func appendBody(dst []byte, r *http.Request, body []byte) ([]byte, error) {
	if len(body) == 0 {
		return appendParsedForm(dst, r)
	}
	kind := mediaType(r)
	dst = appendText(dst, kind)
	declaredJSON := kind == "application/json" || strings.HasSuffix(kind, "+json")
	switch {
	case declaredJSON || isUndeclaredJSON(kind, body):
		text, err := canonjson.Append(append(dst, asJSON), body)
		if err == nil || (declaredJSON && errors.Is(err, canonjson.ErrTooDeep)) {
			return text, err
		}
	case kind == formType:
		if values, err := url.ParseQuery(string(body)); err == nil {
			return appendForm(dst, values), nil
		}
	case strings.HasPrefix(kind, "multipart/"):
		if parts, err := hashParts(r, body); err == nil {
			return appendParts(dst, parts), nil
		}
	}
	sum := sha256.Sum256(body)
	return append(append(dst, asBytes), sum[:]...), nil
}

// appendParsedForm stands in for a body that outer middleware, such as a CSRF check, has parsed as a form.
func appendParsedForm(dst []byte, r *http.Request) ([]byte, error) {
	switch {
	case r.MultipartForm != nil:
		parts, err := hashParsedParts(r.MultipartForm)
		return appendParts(appendText(dst, mediaType(r)), parts), err
	case len(r.PostForm) > 0:
		return appendForm(appendText(dst, formType), r.PostForm), nil
	}
	return dst, nil
}

func appendForm(dst []byte, values url.Values) []byte {
	return append(append(dst, asForm), values.Encode()...)
}

// isUndeclaredJSON spots JSON under the types that curl and fetch give a body by default. Read as a form, "a+b"
// and "a b" in it would be equal.
func isUndeclaredJSON(kind string, body []byte) bool {
	if kind != "" && kind != "text/plain" && kind != formType {
		return false
	}
	body = bytes.TrimLeft(body, " \t\r\n")
	return len(body) > 0 && (body[0] == '{' || body[0] == '[')
}

func mediaType(r *http.Request) string {
	kind, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

// appendText puts the length first, so that no two lists of texts run together the same way.
func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}
