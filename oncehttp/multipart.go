package oncehttp

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"iter"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
)

// maxParts is ten times what net/http parses. A body with more is compared as bytes.
const maxParts = 10_000

var errTooManyParts = errors.New("the body has too many parts")

type hashedPart struct {
	name string
	sum  []byte
}

// readParts yields the parts of a multipart body, and last the error that ended them early, if any.
func readParts(r *http.Request, body []byte) iter.Seq2[*multipart.Part, error] {
	return func(yield func(*multipart.Part, error) bool) {
		_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // the reader refuses a missing boundary
		reader := multipart.NewReader(bytes.NewReader(body), params["boundary"])
		for range maxParts {
			part, err := reader.NextRawPart()
			if err == io.EOF { // a wrapped EOF means that the closing boundary is missing
				return
			}
			if !yield(part, err) || err != nil {
				return
			}
		}
		yield(nil, errTooManyParts)
	}
}

func hashParts(r *http.Request, body []byte) ([]hashedPart, error) {
	var parts []hashedPart
	buf := make([]byte, 4<<10)
	for part, err := range readParts(r, body) {
		if err != nil {
			return nil, err
		}
		sum, err := hashPart(part.Header, part, buf)
		if err != nil {
			return nil, err
		}
		parts = append(parts, hashedPart{part.FormName(), sum})
	}
	return parts, nil
}

func hashParsedParts(form *multipart.Form) ([]hashedPart, error) {
	var parts []hashedPart
	for name, values := range form.Value {
		for _, value := range values {
			sum := sha256.Sum256(appendText(appendText([]byte{asForm}, name), value))
			parts = append(parts, hashedPart{name, sum[:]})
		}
	}
	for name, files := range form.File {
		for _, file := range files {
			content, err := file.Open()
			if err != nil {
				return nil, err
			}
			sum, err := hashPart(file.Header, content, nil)
			if err = errors.Join(err, content.Close()); err != nil {
				return nil, err
			}
			parts = append(parts, hashedPart{name, sum})
		}
	}
	return parts, nil
}

func hashPart(header textproto.MIMEHeader, content io.Reader, buf []byte) ([]byte, error) {
	meaning := url.Values{}
	for name, values := range header {
		for _, value := range values {
			meaning.Add(name, normalPartHeader(name, value))
		}
	}
	delete(meaning, "Content-Length")
	hash := sha256.New()
	hash.Write(appendText([]byte{asMultipart}, meaning.Encode()))
	_, err := io.CopyBuffer(hash, content, buf)
	return hash.Sum(nil), err
}

// normalPartHeader gives one spelling to the quoting, case and order of a header's parameters.
func normalPartHeader(name, value string) string {
	if name != "Content-Disposition" && name != "Content-Type" {
		return value
	}
	kind, params, err := mime.ParseMediaType(value)
	if err != nil {
		return value
	}
	sorted := url.Values{}
	for param, text := range params {
		sorted.Set(param, text)
	}
	return kind + "\n" + sorted.Encode()
}

// addParts keeps the order of parts that share a name, or have none: that order is part of the meaning.
func (f *fingerprinter) addParts(parts []hashedPart) {
	slices.SortStableFunc(parts, func(a, b hashedPart) int { return strings.Compare(a.name, b.name) })
	f.start(asMultipart)
	for _, part := range parts {
		f.Write(part.sum)
	}
}
