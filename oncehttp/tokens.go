package oncehttp

import (
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/adapter"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/token"
)

// tooManyRetryAfter is a guess, since the store does not say when a subject's count ends.
const tooManyRetryAfter = 10 * time.Minute

// Tokens issues one-time tokens for one purpose, and protects the handlers that they are sent to. It is safe for
// concurrent use.
type Tokens struct {
	store      *token.Store
	purpose    string
	middleware middleware
}

// NewTokens returns Tokens for a purpose, such as "checkout". A token works only for the caller to whom it was
// issued, as [Config.Scope] names them.
func NewTokens(store *token.Store, purpose string, config Config) (*Tokens, error) {
	switch {
	case store == nil:
		return nil, errs.Invalid("the token Store is nil")
	case config.FailOpen:
		return nil, errs.Invalid("oncehttp.Config.FailOpen is set, and would let any forged token through in an outage")
	case config.Scope == nil:
		return nil, errs.Invalid("oncehttp.Config.Scope is nil; a token needs an owner, such as a guest's cookie")
	}
	if err := errors.Join(config.complete(), check.Length("the purpose", purpose)); err != nil {
		return nil, err
	}
	config.Required = true
	t := &Tokens{store: store, purpose: purpose}
	t.middleware = middleware{
		Config:   config,
		header:   TokenHeader,
		fromBody: formToken,
		missing:  ProblemTokenMissing,
		invalid:  ProblemTokenInvalid,
		reused:   ProblemTokenUsed,
		key:      func(caller, id string) (onceward.Key, error) { return t.owner(caller).Key(id) },
		kind:     onceward.TokenKind,
		client:   store.Client(),
	}
	return t, nil
}

// Protect is middleware that runs next once for each token, which it takes from the Onceward-Token header or the
// form. It works as [Idempotency] does: a double click or a refresh gets the first response, and a response that
// means "not done" leaves the token usable for the corrected form.
func (t *Tokens) Protect(next http.Handler) http.Handler { return t.middleware.wrap(next) }

// Field returns a hidden input that holds a token, for html/template. Call it before writing the page.
//
// Unless the page has a Cache-Control header, Field sets "private, no-cache". Shared caches then never hand a token
// on, while the back button still shows the form as it was sent. With no-store it would load a new token, and
// sending that would be a new action. For the same reason, a page that a protected handler sends as "not done", by
// its status or by [MarkNotDone], carries the token that the handler was sent. If it cannot be put in, because the page
// was flushed or compressed before any such mark, the page keeps its new token and the old one is spent.
func (t *Tokens) Field(w http.ResponseWriter, r *http.Request) (template.HTML, error) {
	if w.Header().Get("Cache-Control") == "" {
		w.Header().Set("Cache-Control", "private, no-cache")
	}
	x, notDone := exchangeOf(r.Context(), &t.middleware)
	if notDone {
		return hiddenField(x.id), nil
	}
	issued, err := t.store.Issue(r.Context(), t.owner(t.middleware.Scope(r)))
	if err != nil {
		return "", err
	}
	if x != nil {
		x.issued.add(issued)
	}
	return hiddenField(issued), nil
}

// Issue is a handler that answers {"token":"…"}, for front-ends that send tokens with fetch. Mount it for POST.
func (t *Tokens) Issue(w http.ResponseWriter, r *http.Request) {
	refuse := t.middleware.refuse
	caller := t.middleware.Scope(r)
	if problem := checkCaller(caller); problem != nil {
		refuse(w, r, problem)
		return
	}
	switch issued, err := t.store.Issue(r.Context(), t.owner(caller)); {
	case errors.Is(err, token.ErrTooMany):
		problem := newProblem(ProblemTooSoon, err)
		problem.RetryAfter = tooManyRetryAfter
		refuse(w, r, problem)
	case err != nil:
		refuse(w, r, failure(err))
	default:
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		fmt.Fprintf(w, "{\"token\":%q}\n", issued)
	}
}

func (t *Tokens) owner(caller string) token.Owner {
	return token.Owner{Subject: caller, Purpose: t.purpose}
}

func hiddenField(value string) template.HTML {
	return template.HTML(`<input type="hidden" name="` + TokenField + `" value="` + template.HTMLEscapeString(value) + `">`)
}

// formToken finds the token among the fields that parse. What is wrong with the others is the handler's to say.
func formToken(r *http.Request, body []byte) (string, error) {
	var found []string
	switch kind := mediaType(r); {
	case len(body) == 0:
		found = slices.Clone(r.PostForm[TokenField]) // outer middleware may have parsed the form
	case kind == formType:
		fields, _ := formFields(body)
		for _, field := range fields {
			if field.name == TokenField {
				value, _ := url.QueryUnescape(string(field.value))
				found = append(found, value)
			}
		}
	case kind == "multipart/form-data":
		for part, err := range readParts(r, body) {
			if err == nil && part.FormName() == TokenField {
				value, _ := io.ReadAll(io.LimitReader(part, adapter.MaxKeyLength+1))
				found = append(found, string(value))
			}
		}
	}
	for i := range found {
		found[i] = strings.TrimSpace(found[i])
	}
	return adapter.OneKey(found)
}
