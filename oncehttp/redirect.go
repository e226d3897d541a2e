package oncehttp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/onceward/onceward"
)

// A client follows a 307 or 308 with the same key. The redirect stays the answer for the
// first place, and the request to the new place gets a record of its own.

const maxRedirects = 10

// originField names an edit that changes no header, and holds the target of the request that was redirected.
const originField = ":origin"

func (resp *response) redirects() bool {
	return resp.status == http.StatusTemporaryRedirect || resp.status == http.StatusPermanentRedirect
}

func (resp *response) noteOrigin(r *http.Request) {
	if resp.redirects() {
		resp.headers = append(resp.headers, edit{deleteName, originField, []string{targetOf(r).RequestURI()}})
	}
}

// places returns where a stored redirect was asked for, if that is known, and where it leads.
func (resp *response) places(r *http.Request) (from, to *url.URL) {
	header := http.Header{}
	for _, e := range resp.headers {
		header[http.CanonicalHeaderKey(e.name)] = e.values
	}
	from, _ = url.ParseRequestURI(header.Get(originField))
	to, _ = cmp.Or(from, targetOf(r)).Parse(header.Get("Location"))
	return from, to
}

// targetOf is r's path and query as the client sent them, before any http.StripPrefix.
func targetOf(r *http.Request) *url.URL {
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil {
		return sent
	}
	return r.URL
}

func samePlace(a, b *url.URL) bool {
	return a != nil && b != nil && a.Path == b.Path && normalQuery(a.RawQuery) == normalQuery(b.RawQuery)
}

// followRedirects serves a request whose key was first sent with another, if that one was redirected.
func (x *exchange) followRedirects(ctx context.Context, options []onceward.Option) (*response, error) {
	here, client := targetOf(x.request), x.middleware.client
	status, err := client.Status(ctx, x.firstRecord())
	var again *response // a redirect that was given for this place
	for hop := 1; err == nil && hop <= maxRedirects; hop++ {
		redirect, unreadable := codec{}.Unmarshal(status.Result)
		if unreadable != nil || !redirect.redirects() {
			break
		}
		// No client can choose a scope that starts so.
		x.key.Scope = "redirect" + strconv.Itoa(hop) + ":" + x.firstKey.Scope
		if from, to := redirect.places(x.request); samePlace(from, here) {
			again = redirect
		} else if samePlace(to, here) {
			if stored, err := onceward.Do(ctx, client, x.key, x.run, options...); !errors.Is(err, onceward.ErrMismatch) {
				return stored, err
			}
		}
		status, err = client.Status(ctx, x.key)
	}
	if err == nil && again != nil {
		return again, nil // the new place will say whether this is a retry, a correction or another request
	}
	return nil, cmp.Or(err, onceward.ErrMismatch)
}
