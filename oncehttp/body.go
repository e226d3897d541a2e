package oncehttp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
)

// firstRead bounds the memory that a client gets by announcing a body that it never sends.
const firstRead = 16 << 10

var errBodyTaken = errors.New("oncehttp: other middleware read the body and did not put it back")

// readBody reads all of the request's body, which the key's record must be compared with before the handler runs.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, *Problem) {
	if r.ContentLength > limit {
		return nil, bodyTooLarge(limit)
	}
	if r.Body == nil {
		return nil, nil
	}
	// Not pooled: a handler's goroutines may go on reading after it has returned.
	body, err := readAll(http.MaxBytesReader(w, r.Body, limit), r.ContentLength)
	if err != nil {
		if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return nil, bodyTooLarge(tooLarge.Limit)
		}
		return nil, newProblem(ProblemBodyInvalid, err).saying("The body could not be read to its end.")
	}
	if len(body) == 0 && r.ContentLength > 0 && len(r.PostForm) == 0 && r.MultipartForm == nil {
		// Going on would give every body the same fingerprint.
		return nil, failure(errBodyTaken)
	}
	return body, nil
}

// readAll is io.ReadAll for a source that should have size bytes. Its buffer grows fourfold as they arrive, in steps
// that end at that size, so what it discards on the way is a third of it.
func readAll(source io.Reader, size int64) ([]byte, error) {
	steps := 0
	for size>>(2*steps) > firstRead {
		steps++
	}
	var body []byte
	for ; steps >= 0 && size > 0; steps-- {
		body = append(make([]byte, 0, size>>(2*steps)+1), body...) // one more, to meet the end
		for len(body) < cap(body) {
			n, err := source.Read(body[len(body):cap(body)])
			if body = body[:len(body)+n]; err == io.EOF {
				return body, nil
			} else if err != nil {
				return nil, err
			}
		}
	}
	return io.ReadAll(io.MultiReader(bytes.NewReader(body), source))
}

// peek calls look with a copy of r, and returns a request whose body still has what look has read. If that was too much
// to keep, it returns the copy, with whatever form look has parsed. The caller must call [removeUploads] on the copy.
func peek(r *http.Request, look func(*http.Request)) (unread, looked *http.Request) {
	looked = r.WithContext(r.Context())
	if r.Body == nil || r.Body == http.NoBody {
		look(looked)
		return r, looked
	}
	tee := &teeBody{Reader: r.Body}
	looked.Body = tee
	if look(looked); tee.size > defaultMaxRequestBytes {
		return looked, looked
	}
	if tee.size > 0 {
		r = r.WithContext(r.Context())
		r.Body = readCloser{io.MultiReader(&tee.kept, r.Body), r.Body}
	}
	return r, looked
}

type readCloser struct {
	io.Reader
	io.Closer
}

// A teeBody keeps what is read through it, up to defaultMaxRequestBytes.
type teeBody struct {
	io.Reader
	kept net.Buffers
	size int
}

// Close leaves the body open for the handler. The server closes it.
func (*teeBody) Close() error { return nil }

func (t *teeBody) Read(p []byte) (int, error) {
	n, err := t.Reader.Read(p)
	if t.size += n; t.size <= defaultMaxRequestBytes {
		t.kept = append(t.kept, bytes.Clone(p[:n]))
	}
	return n, err
}

func bodyTooLarge(limit int64) *Problem {
	return newProblem(ProblemBodyTooLarge, nil).saying(fmt.Sprintf("The body is larger than %d bytes.", limit))
}

// replayBody returns a body that reads what readBody has taken from the request.
func replayBody(body []byte) io.ReadCloser {
	if len(body) == 0 {
		return http.NoBody
	}
	return io.NopCloser(bytes.NewReader(body))
}

// removeUploads deletes the temporary files of a form that was parsed on a copy of the request. The server does so
// only for the original.
func removeUploads(r *http.Request, inherited *multipart.Form) {
	if r.MultipartForm != nil && r.MultipartForm != inherited {
		_ = r.MultipartForm.RemoveAll()
	}
}
