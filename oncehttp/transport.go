package oncehttp

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/onceward/onceward/adapter"
	"github.com/onceward/onceward/internal/backoff"
)

// maxDrain is how much of a discarded response is read to keep its connection.
const maxDrain = 4 << 10

// Transport is an [http.RoundTripper] that gives each request a key and retries it under that key. Use it only for
// servers that honour Idempotency-Key: any other would carry out every retry.
//
// It retries after a network error, after 408, 425, 429, 502, 503 and 504, and after a 409 or 500 that has
// Retry-After, but never after a replay, which is final, nor after an error that cannot pass, such as a bad
// certificate or scheme. When it gives up it returns the last response or error.
// Requests with a safe method pass through, and a key or token that a request already has is kept.
//
// A body without [http.Request.GetBody] is held in memory; one above 32 MiB is sent once. The zero value is ready
// for use, and safe for concurrent use.
type Transport struct {
	// Base sends each attempt. The default is [http.DefaultTransport].
	Base http.RoundTripper
	// Attempts is the most times that a request is sent. The default is 6.
	Attempts int
	// MaxWait is the longest pause between attempts. A response whose Retry-After asks for more, or for more than
	// the request's context has left, is returned. The default is 30 seconds.
	MaxWait time.Duration
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if isSafe(req.Method) {
		return t.base().RoundTrip(req)
	}
	ctx := req.Context()
	req = req.Clone(ctx)
	addKey(req)
	repeatable, err := makeRepeatable(req)
	if err != nil {
		return nil, fmt.Errorf("oncehttp: reading the request's body: %w", err)
	}
	retry := adapter.Retry{Attempts: t.Attempts, MaxWait: t.MaxWait}
	for attempts := 1; ; attempts++ {
		resp, err := t.base().RoundTrip(req)
		if !repeatable || (err == nil && !worthRetrying(resp)) || (err != nil && isPermanent(err)) {
			return resp, err
		}
		delay, again := retry.Next(ctx, attempts, retryAfter(resp))
		if !again {
			return resp, err
		}
		if err == nil {
			_, _ = io.CopyN(io.Discard, resp.Body, maxDrain)
			_ = resp.Body.Close()
		}
		if err := backoff.Sleep(ctx, delay); err != nil {
			return nil, err
		}
		if req.GetBody != nil {
			req = req.WithContext(ctx) // a copy: Base may still be reading the last one
			if req.Body, err = req.GetBody(); err != nil {
				return nil, fmt.Errorf("oncehttp: reopening the request's body: %w", err)
			}
		}
	}
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach Base.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base()}).CloseIdleConnections()
}

func (t *Transport) base() http.RoundTripper {
	if t.Base == nil {
		return http.DefaultTransport
	}
	return t.Base
}

func addKey(req *http.Request) {
	for name := range req.Header {
		if name = http.CanonicalHeaderKey(name); name == KeyHeader || name == TokenHeader {
			return
		}
	}
	if req.Header == nil {
		req.Header = http.Header{}
	}
	req.Header.Set(KeyHeader, `"`+uuid.NewString()+`"`)
}

// makeRepeatable gives req a GetBody if it needs one, and reports false if the body is too large for that.
func makeRepeatable(req *http.Request) (bool, error) {
	source := req.Body
	if source == nil || source == http.NoBody || req.GetBody != nil {
		return true, nil
	}
	body, err := io.ReadAll(io.LimitReader(source, defaultMaxRequestBytes+1))
	if err == nil && len(body) > defaultMaxRequestBytes {
		req.Body = readCloser{io.MultiReader(bytes.NewReader(body), source), source}
		return false, nil
	}
	_ = source.Close()
	req.Body = replayBody(body)
	req.GetBody = func() (io.ReadCloser, error) { return replayBody(body), nil }
	return true, err
}

// isPermanent reports whether another attempt would fail as this one has: the request cannot be sent as it is, or the
// two sides do not trust each other. net/http has no types for the former.
func isPermanent(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	rejected := op != nil && op.Op == "remote error" && strings.Contains(op.Err.Error(), "certificate")
	unsendable := []string{"unsupported protocol scheme", "net/http: invalid ", "http: no Host in request URL", "http: ContentLength="}
	return untrusted || notTLS || rejected ||
		slices.ContainsFunc(unsendable, func(text string) bool { return strings.Contains(err.Error(), text) })
}

// worthRetrying has a twin in onceward.js.
func worthRetrying(resp *http.Response) bool {
	if resp.Header.Get(ReplayedHeader) == "true" {
		return false
	}
	switch resp.StatusCode {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	case http.StatusConflict, http.StatusInternalServerError:
		return resp.Header.Get("Retry-After") != ""
	}
	return false
}

// retryAfter returns the pause that resp asks for, in seconds or as a date, or zero.
func retryAfter(resp *http.Response) time.Duration {
	if resp == nil {
		return 0
	}
	value := resp.Header.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // zero if malformed, and the largest value if out of range
	return time.Duration(seconds) * time.Second
}
