package oncehttp

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/onceward/onceward"
)

// A Response is what the first request should have been told, as [Config.Reconcile] or an operator has found out.
type Response struct {
	Status int // 200 if zero
	Header http.Header
	Body   []byte
}

// Happened says that a request whose outcome is unknown had its effect, and that retries are to get
// resp. Give it to [onceward.Client.Resolve], with the key from [KeyFor] or a list of unknown runs.
func Happened(resp Response) onceward.Resolution {
	return onceward.Happened(resp, onceward.WithCodec[Response](responseCodec{}))
}

func (resp Response) stored() (*response, error) {
	status := cmp.Or(resp.Status, http.StatusOK)
	if status < 200 || status > 999 {
		return nil, fmt.Errorf("oncehttp: %d is not the status of a response", status)
	}
	return &response{status: status, headers: editsBetween(nil, resp.Header), body: resp.Body}, nil
}

// responseCodec writes what codec reads.
type responseCodec struct{}

func (responseCodec) Marshal(resp Response) ([]byte, error) {
	stored, err := resp.stored()
	if err != nil {
		return nil, err
	}
	return codec{}.Marshal(stored)
}

func (responseCodec) Unmarshal([]byte) (Response, error) { return Response{}, errors.ErrUnsupported }
