package oncehttp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
)

// maxUpfront bounds the memory that a client gets by announcing a body that it never sends.
const maxUpfront = 512 << 10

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
	buf := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxUpfront)+bytes.MinRead))
	if _, err := buf.ReadFrom(http.MaxBytesReader(w, r.Body, limit)); err != nil {
		if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return nil, bodyTooLarge(tooLarge.Limit)
		}
		return nil, newProblem(ProblemBodyInvalid, err).saying("The body could not be read to its end.")
	}
	if buf.Len() == 0 && r.ContentLength > 0 && len(r.PostForm) == 0 && r.MultipartForm == nil {
		// Going on would give every body the same fingerprint.
		return nil, failure(errBodyTaken)
	}
	return buf.Bytes(), nil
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
