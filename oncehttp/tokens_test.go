package oncehttp_test

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
	"github.com/onceward/onceward/token"
)

var (
	formPage   = template.Must(template.New("").Parse(`<form method="post">{{.}}</form>`))
	fieldValue = regexp.MustCompile(`<input type="hidden" name="onceward_token" value="(\w+)">`)
)

// A checkout is a site with a form at GET /form, tokens at /token, and a handler that wants an email address.
type checkout struct{ *site }

func (t lab) checkout(with setup, limits token.Config) checkout {
	var tokens *oncehttp.Tokens
	showForm := func(w http.ResponseWriter, r *http.Request) { _ = formPage.Execute(w, must.Get(tokens.Field(w, r))) }
	with.handler = func(w http.ResponseWriter, r *http.Request) {
		switch email := r.FormValue("email"); {
		case email == "":
			w.WriteHeader(http.StatusUnprocessableEntity)
		case !strings.Contains(email, "@"):
			oncehttp.MarkNotDone(r.Context())
			showForm(w, r)
		default:
			key, _ := oncehttp.KeyFrom(r.Context())
			w.Header().Set("Location", "/receipt?key="+key.ID)
			w.WriteHeader(http.StatusSeeOther)
			fmt.Fprint(w, email)
		}
	}
	with.protect = func(c *onceward.Client, config oncehttp.Config) middleware {
		tokens = must.Get(oncehttp.NewTokens(must.Get(token.New(c, limits)), "checkout", config))
		return func(next http.Handler) http.Handler {
			mux := http.NewServeMux()
			mux.HandleFunc("GET /form", showForm)
			mux.HandleFunc("POST /token", tokens.Issue)
			mux.Handle("/pay", tokens.Protect(next))
			return mux
		}
	}
	return checkout{t.serve(with)}
}

func (c checkout) load() string {
	page := c.send(request{method: http.MethodGet, target: "/form"}).wantHeader("Cache-Control", "private, no-cache")
	return fieldValue.FindStringSubmatch(page.body)[1]
}

func form(token, email string) request {
	return request{
		body:   url.Values{oncehttp.TokenField: {token}, "email": {email}}.Encode(),
		header: http.Header{"Content-Type": {formType}},
	}
}

func multipartForm(token, email string) request {
	kind, body := multipartBody(onceward.NewID(), "@scan.pdf", "%PDF", "email", email, oncehttp.TokenField, token)
	return request{body: body, header: http.Header{"Content-Type": {kind}}}
}

func headerForm(token, email string) request {
	return request{
		body:   url.Values{"email": {email}}.Encode(),
		header: http.Header{"Content-Type": {formType}, oncehttp.TokenHeader: {token}},
	}
}

func TestATokenIsSpentOnceAndSurvivesAFailedValidation(t *testing.T) {
	csrfCheck := before(func(_ http.ResponseWriter, r *http.Request) { r.PostFormValue("csrf") })
	overBothProtocols(t, func(t lab) {
		for _, outer := range []middleware{nil, csrfCheck} {
			for _, submit := range []func(token, email string) request{form, multipartForm, headerForm} {
				c := t.checkout(setup{outer: outer}, token.Config{})
				issued := c.load()
				c.send(submit(issued, "")).wantFresh(422)
				if again := c.send(submit(issued, "ann")).wantFresh(200); fieldValue.FindStringSubmatch(again.body)[1] != issued {
					t.Error("the form that is shown again has another token")
				}
				first := c.send(submit(issued, "ann@example.com")).wantFresh(303)
				if location := first.Header.Get("Location"); strings.Contains(location, issued) || strings.HasSuffix(location, "=") {
					t.Errorf("KeyFrom gave %s", location)
				}
				c.send(submit(issued, "ann@example.com")).wantReplayOf(first).wantHeader("Location", first.Header.Get("Location"))
				c.send(submit(issued, "bob@example.com")).wantProblem(422, oncehttp.ProblemTokenUsed, "first time stands")
				c.wantRuns(3)
			}
		}
	})
}

func TestABrowserIsToldOnAPageThatTheFormWasAlreadySent(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		c := t.checkout(setup{}, token.Config{})
		issued := c.load()
		c.send(form(issued, "ann@example.com"))
		changed := form(issued, "bob@example.com")
		changed.header.Set("Accept", "text/html,application/xhtml+xml,*/*;q=0.8")
		page := c.send(changed).wantFresh(422).wantHeader("Content-Type", "text/html; charset=utf-8")
		if !strings.Contains(page.body, "<h1>This form was already sent</h1>") {
			t.Errorf("the page is %s", page.body)
		}
	})
}

func TestOnlyItsOwnerCanSpendAToken(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		c := t.checkout(setup{}, token.Config{})
		issued := c.load()
		stolen := form(issued, "bob@example.com")
		stolen.header.Set("User", "bob")
		c.send(stolen).wantProblem(403, oncehttp.ProblemTokenInvalid, "")
		for _, bad := range []string{"short", strings.Repeat("A", 26), strings.Repeat("A", 300)} {
			c.send(multipartForm(bad, "a@b")).wantProblem(403, oncehttp.ProblemTokenInvalid, "")
		}
		c.send(request{}).wantProblem(400, oncehttp.ProblemTokenMissing, "")
		two := form(issued, "a@b")
		two.body += "&onceward_token=" + c.load()
		c.send(two).wantProblem(403, oncehttp.ProblemTokenInvalid, "two different")
		c.wantRuns(0)
		c.send(form(" "+issued+"\r\n", "ann@example.com")).wantFresh(303)
	})
}

func TestIssuedTokensAreNeverCachedAndAreBounded(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		c := t.checkout(setup{}, token.Config{MaxPerSubject: 2})
		for range 2 {
			var answer struct{ Token string }
			got := c.send(request{target: "/token"}).wantFresh(200).wantHeader("Cache-Control", "no-store")
			must.Do(json.Unmarshal([]byte(got.body), &answer))
			c.send(headerForm(answer.Token, "ann@example.com")).wantFresh(303)
		}
		c.send(request{target: "/token"}).wantProblem(429, oncehttp.ProblemTooSoon, "").wantHeader("Retry-After", "600")
		c.send(request{target: "/token", header: http.Header{"User": {""}}}).wantProblem(403, oncehttp.ProblemCallerUnknown, "")
	})
}

func TestTokensNeedAStoreAndAnOwner(t *testing.T) {
	store := must.Get(token.New(lab{t, 1}.serve(setup{}).client, token.Config{}))
	if _, err := oncehttp.NewTokens(store, "", oncehttp.Config{Unscoped: true}); !errors.Is(err, onceward.ErrInvalidArgument) {
		t.Errorf("unscoped: %v", err)
	}
	if _, err := oncehttp.NewTokens(nil, "", oncehttp.Config{Scope: user}); !errors.Is(err, onceward.ErrInvalidArgument) {
		t.Errorf("a nil Store: %v", err)
	}
}

func TestAFormThatIsShownAgainLeavesOneLiveToken(t *testing.T) {
	type page = func(w http.ResponseWriter, status int, field func() template.HTML)
	statusFirst := func(w http.ResponseWriter, status int, field func() template.HTML) {
		w.WriteHeader(status)
		fmt.Fprint(w, field())
	}
	fieldFirst := func(w http.ResponseWriter, status int, field func() template.HTML) {
		html := field()
		w.WriteHeader(status)
		fmt.Fprint(w, html)
	}
	flushed := func(w http.ResponseWriter, status int, field func() template.HTML) {
		fieldFirst(w, status, field)
		must.Do(http.NewResponseController(w).Flush())
	}
	compressed := func(w http.ResponseWriter, status int, field func() template.HTML) {
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(status)
		packer := gzip.NewWriter(w)
		fmt.Fprint(packer, field())
		must.Do(packer.Close())
	}
	overBothProtocols(t, func(t lab) {
		for i, show := range []page{statusFirst, fieldFirst, flushed, compressed} {
			var tokens *oncehttp.Tokens
			var first string
			s := t.serve(setup{
				protect: func(c *onceward.Client, config oncehttp.Config) middleware {
					store := must.Get(token.New(c, token.Config{}))
					first = must.Get(store.Issue(t.Context(), token.Owner{Subject: "ann"}))
					tokens = must.Get(oncehttp.NewTokens(store, "", config))
					return tokens.Protect
				},
				handler: func(w http.ResponseWriter, r *http.Request) {
					status := http.StatusOK
					if r.FormValue("email") == "" {
						status = http.StatusUnprocessableEntity
					}
					show(w, status, func() template.HTML { return must.Get(tokens.Field(w, r)) })
				},
			})
			tokenIn := func(r reply) string { return fieldValue.FindStringSubmatch(r.body)[1] }
			again := tokenIn(s.send(form(first, "")).wantFresh(422))
			if rewritable := i < 2; rewritable && again != first {
				t.Errorf("page %d is shown again with another token", i)
			}
			next := tokenIn(s.send(form(again, "ann@example.com")).wantFresh(200))
			s.send(form(first, "ann@example.com")) // the back button
			s.wantRuns(2)
			s.send(form(next, "bob@example.com")).wantFresh(200)
		}
	})
}

func TestAFormMarkedNotDoneUnderAnInnerGuardKeepsItsToken(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		c := t.checkout(setup{inner: func(next http.Handler) http.Handler {
			guarded := t.otherGuard()(next)
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.Header.Set(oncehttp.KeyHeader, "the inner guard's")
				guarded.ServeHTTP(w, r)
			})
		}}, token.Config{MaxPerSubject: 1})
		first := c.load()
		if page := c.send(form(first, "no address")).wantFresh(200); !strings.Contains(page.body, first) {
			t.Errorf("the form is shown again as %q", page.body)
		}
		c.send(form(first, "ann@example.com")).wantFresh(303)
	})
}
