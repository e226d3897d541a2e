package oncehttp_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
)

func keyed(lines ...string) request { return request{header: http.Header{oncehttp.KeyHeader: lines}} }

func TestAKeyIsTheSameHoweverItIsWritten(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{})
		first := s.send(keyed(`a"\b`)).wantFresh(201)
		for _, same := range []request{
			keyed(`"a\"\\b"`), keyed(`"a\"\\b";v=1`), keyed(`a"\b`, `"a\"\\b"`), keyed(`"a\"\\b" , a"\b`),
			{header: http.Header{"idempotency-key": {`a"\b`}}},
		} {
			s.send(same).wantReplayOf(first)
		}
		for _, other := range []string{`A"\b`, `"a, b"`, strings.Repeat("k", 255), `"` + strings.Repeat("é", 255) + `"`} {
			s.send(keyed(other)).wantFresh(201)
		}
	})
}

func TestABadKeyIsRefusedWithItsCause(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{})
		for cause, requests := range map[string][]request{
			"longer than 255": {keyed(strings.Repeat("k", 256))},
			"control":         {keyed("a\tb"), keyed("a\u0085b")},
			"two different":   {keyed("a", "b"), keyed("a, b"), keyed(`"a", "b"`)},
			"empty":           {keyed(""), keyed(`""`)},
			"quoted":          {keyed(`"a`), keyed(`"a"b`), keyed(`"a\b"`), keyed(`"a\`)},
		} {
			for _, r := range requests {
				s.send(r).wantProblem(400, oncehttp.ProblemKeyInvalid, cause)
			}
		}
		s.wantRuns(0)
	})
}

func TestABadBodyIsRefusedAndLeavesTheKeyFree(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{config: oncehttp.Config{MaxRequestBytes: 4000}})
		s.send(request{key: "k", body: strings.Repeat(" ", 4001)}).wantProblem(413, oncehttp.ProblemBodyTooLarge, "4000 bytes")
		s.send(request{key: "k", body: strings.Repeat("[", 1001)}).wantProblem(400, oncehttp.ProblemBodyInvalid, "1000 levels")
		s.wantRuns(0)

		unparsable := request{key: "k", body: "{" + strings.Repeat(" ", 3999)}
		first := s.send(unparsable).wantFresh(201)
		s.send(unparsable).wantReplayOf(first)
		s.send(request{key: "k", body: "{"}).wantProblem(422, oncehttp.ProblemKeyReused, "")
	})
}

// post calls the site's handler directly, with a body of unknown length.
func (s *site) post(kind string, body io.Reader) reply {
	r := httptest.NewRequest(http.MethodPost, "/pay", io.MultiReader(body))
	r.Header.Set(oncehttp.KeyHeader, "k")
	r.Header.Set("Content-Type", kind)
	w := httptest.NewRecorder()
	s.Config.Handler.ServeHTTP(w, r)
	return reply{w.Result(), s.t.T, w.Body.String()}
}

func TestABodyThatBreaksOffOrRunsOnIsRefused(t *testing.T) {
	s := lab{t, 1}.serve(setup{config: oncehttp.Config{MaxRequestBytes: 10}})
	broken := io.MultiReader(strings.NewReader("cents=5"), iotest.ErrReader(errors.New("reset")))
	s.post(formType, broken).wantProblem(400, oncehttp.ProblemBodyInvalid, "could not be read")
	s.post(formType, strings.NewReader("cents=50000")).wantProblem(413, oncehttp.ProblemBodyTooLarge, "10 bytes")
	s.wantRuns(0)
}

func TestABodyThatOuterMiddlewareTookIsNotMistakenForAnEmptyOne(t *testing.T) {
	overBothProtocols(t, func(t lab) {
		s := t.serve(setup{
			config: oncehttp.Config{WriteProblem: oncehttp.WriteProblem},
			outer:  before(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }),
		})
		s.send(pay).wantProblem(500, oncehttp.ProblemInternal, "not carried out")
		s.wantRuns(0)
	})
}

func TestFilesThatOuterMiddlewareParsedStillCount(t *testing.T) {
	s := lab{t, 1}.serve(setup{outer: before(func(_ http.ResponseWriter, r *http.Request) { r.FormValue("csrf") })})
	upload := func(boundary, content string) reply {
		kind, body := multipartBody(boundary, "@scan.pdf", content)
		return s.post(kind, strings.NewReader(body))
	}
	first := upload("x", "one").wantFresh(201)
	upload("y", "one").wantReplayOf(first)
	upload("x", "two").wantProblem(422, oncehttp.ProblemKeyReused, "")
}

func TestUploadsLeaveNoTemporaryFiles(t *testing.T) {
	dir := t.TempDir()
	s := lab{t, 1}.serve(setup{handler: func(_ http.ResponseWriter, r *http.Request) {
		if err := r.ParseMultipartForm(0); err != nil || len(must.Get(os.ReadDir(dir))) == 0 {
			t.Errorf("the upload did not go to a file: %v", err)
		}
	}})
	t.Setenv("TMPDIR", dir)
	kind, body := multipartBody("x", "@scan.pdf", "%PDF")
	s.post(kind, strings.NewReader(body)).wantFresh(200)
	if left := must.Get(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestAProblemPageKeepsTextAsText(t *testing.T) {
	r := httptest.NewRequest(http.MethodPost, "/", nil)
	r.Header.Set("Accept", "text/html")
	w := httptest.NewRecorder()
	oncehttp.WriteProblem(w, r, &oncehttp.Problem{Status: 400, Title: "<b>", Detail: "<script>"})
	if page := w.Body.String(); strings.Contains(page, "<b>") || !strings.Contains(page, "&lt;script&gt;") {
		t.Errorf("the page is %s", page)
	}
}
