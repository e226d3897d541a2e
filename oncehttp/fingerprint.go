package oncehttp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"net/http"
	"net/url"
	"strings"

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

const byteOrderMark = "\xef\xbb\xbf"

// Fingerprint is the default for [Config.Fingerprint]: a SHA-256 hash of the request's method, path, query, media
// type and body. JSON, forms and multipart bodies count by their meaning, so spacing, escaping, the order of names
// and the boundary make no difference. Any other body, and one that does not parse, counts as its bytes. A body in
// gzip or deflate counts as what it unpacks to.
//
// It fails on JSON nested more than 1,000 levels deep, and on a body that unpacks to more than
// [Config.MaxRequestBytes].
func Fingerprint(r *http.Request, body []byte) ([]byte, error) {
	how, _ := r.Context().Value(readingKey{}).(reading)
	if !how.format1 {
		var err error
		if body, err = unpackBody(r, body, cmp.Or(how.limit, defaultMaxRequestBytes)); err != nil {
			return nil, err
		}
	}
	f := fingerprinter{Hash: sha256.New(), head: appendTarget(make([]byte, 0, 128), r)}
	if err := f.addBody(r, body, how); err != nil {
		return nil, err
	}
	return f.Sum(nil), nil
}

// A reading is how the middleware wants a body read. It travels in the context, since a
// [Config.Fingerprint] of the user's may call [Fingerprint].
type reading struct {
	limit   int64
	format1 bool // as the first releases did: packed, and with any byte-order mark
}

type readingKey struct{}

// fingerprints returns a request's fingerprint, and the one that format 1 stored for it if that may differ.
func (m *middleware) fingerprints(r *http.Request, body []byte) (now, format1 []byte, err error) {
	if r.Header["Content-Encoding"] == nil && !bytes.HasPrefix(body, []byte(byteOrderMark)) {
		now, err = m.Fingerprint(r, body)
		return now, nil, err
	}
	read := func(how reading) ([]byte, error) {
		r := r.WithContext(context.WithValue(r.Context(), readingKey{}, how))
		r.Body = replayBody(body)
		defer removeUploads(r, r.MultipartForm)
		return m.Fingerprint(r, body)
	}
	format1, _ = read(reading{format1: true}) // if that fails, format 1 stored nothing
	now, err = read(reading{limit: m.MaxRequestBytes})
	return now, format1, err
}

// A fingerprinter hashes a body as it reads it, so that it needs no second copy.
type fingerprinter struct {
	hash.Hash
	head []byte // all that comes before the body
}

// start begins the hash, or begins it anew, for one way of reading the body.
func (f *fingerprinter) start(as byte) {
	f.Reset()
	f.Write(append(f.head, as))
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

	return appendText(dst, normalQuery(r.URL.RawQuery))
}

func normalQuery(query string) string {
	if query != "" {
		if values, err := url.ParseQuery(query); err == nil {
			return values.Encode()
		}
	}
	return query
}

func (f *fingerprinter) addBody(r *http.Request, body []byte, how reading) error {
	if len(body) == 0 {
		return f.addParsedForm(r)
	}
	kind, text := mediaType(r), body
	f.head = appendText(f.head, kind)
	if !how.format1 {
		text = bytes.TrimPrefix(body, []byte(byteOrderMark))
	}
	declaredJSON := kind == "application/json" || strings.HasSuffix(kind, "+json")
	switch {
	case declaredJSON || isUndeclaredJSON(kind, text):
		f.start(asJSON)
		if err := canonjson.Write(f, text); err == nil || (declaredJSON && errors.Is(err, canonjson.ErrTooDeep)) {
			return err
		}
	case kind == formType:
		if f.start(asForm); writeForm(f, body) {
			return nil
		}
	case strings.HasPrefix(kind, "multipart/"):
		if parts, err := hashParts(r, body); err == nil {
			f.addParts(parts)
			return nil
		}
	}
	sum := sha256.Sum256(body)
	f.start(asBytes)
	f.Write(sum[:])
	return nil
}

// addParsedForm stands in for a body that outer middleware, such as a CSRF check, has parsed as a form.
func (f *fingerprinter) addParsedForm(r *http.Request) error {
	switch {
	case r.MultipartForm != nil:
		parts, err := hashParsedParts(r.MultipartForm)
		f.head = appendText(f.head, mediaType(r))
		f.addParts(parts)
		return err
	case len(r.PostForm) > 0:
		f.head = appendText(f.head, formType)
		f.start(asForm)
		_, err := io.WriteString(f, r.PostForm.Encode())
		return err
	}
	f.Write(f.head)
	return nil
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
