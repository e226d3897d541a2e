package oncehttp_test

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/oncehttp"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
)

type sample struct{ target, kind, body string }

func (s sample) fingerprint() (string, error) {
	r := httptest.NewRequest(http.MethodPost, cmp.Or(s.target, "/"), nil)
	r.Header.Set("Content-Type", s.kind)
	sum, err := oncehttp.Fingerprint(r, []byte(s.body))
	return hex.EncodeToString(sum), err
}

// multipartBody takes names and values in turn. A name that starts with @ is a file's.
func multipartBody(boundary string, fields ...string) (kind, body string) {
	var buf strings.Builder
	w := multipart.NewWriter(&buf)
	must.Do(w.SetBoundary(boundary))
	for i := 0; i < len(fields); i += 2 {
		if name, isFile := strings.CutPrefix(fields[i], "@"); isFile {
			must.Get(io.WriteString(must.Get(w.CreateFormFile("file", name)), fields[i+1]))
		} else {
			must.Do(w.WriteField(name, fields[i+1]))
		}
	}
	must.Do(w.Close())
	return w.FormDataContentType(), buf.String()
}

func parts(boundary string, fields ...string) (s sample) {
	s.kind, s.body = multipartBody(boundary, fields...)
	return s
}

// Each row is one request in its several spellings, and differs from every other row.
var meanings = [][]sample{
	{{}, {kind: jsonType}, {target: "/?"}, {target: "http://example.com/"}},
	{{target: "/a/b"}, {target: "/%61/b"}},
	{{target: "/a%2Fb"}, {target: "/a%2fb"}},
	{{target: "/a/b/"}},
	{{target: "/?a=1&b=x+y"}, {target: "/?b=x%20y&a=1"}},
	{{target: "/?a=1&a=2"}},
	{{target: "/?a=2&a=1"}},
	{{target: "/?a=1&b=%zz"}},
	{{target: "/?a=1&b=%zy"}},
	{{target: "/?a=1"}},
	{{kind: formType, body: "a=1"}},
	{{kind: formType, body: "a=1&b=x+y"}, {kind: formType + "; charset=UTF-8", body: "b=x%20y&a=%31"}},
	{{kind: formType, body: "a=1&b=x;y"}},
	{{kind: formType, body: "a=1&b=x;z"}},
	{{kind: formType, body: `{"a":"x+y"}`}, {kind: formType, body: ` {"a": "x+y"}`}},
	{{kind: formType, body: `{"a":"x y"}`}},
	{{kind: jsonType, body: `{"a":1,"b":2.50}`}, {kind: "Application/JSON ; charset=utf-8", body: `{"b":2.5, "a":1}`}},
	{{kind: "application/merge-patch+json", body: `{"a":1,"b":2.5}`}, {kind: "application/merge-patch+json", body: `{"b":2.5,"a":1}`}},
	{{kind: "text/plain", body: `{"a":1,"b":2}`}, {kind: "text/plain;charset=UTF-8", body: `{"b":2,"a":1}`}},
	{{kind: "text/plain", body: strings.Repeat("[", 2000)}},
	{{kind: jsonType, body: `{"a":1`}},
	{{kind: jsonType, body: `{"a": 1`}},
	{{kind: "image/png", body: `{"a":1}`}},
	{{kind: "image/png", body: `{"a": 1}`}},
	{parts("x", "a", "1", "b", "2"), parts("yy", "b", "2", "a", "1"), {
		kind: `Multipart/Form-Data; Boundary="z"`,
		body: "--z\r\ncontent-disposition: form-data; name=a\r\nContent-Length: 1\r\n\r\n1\r\n--z\r\nContent-Disposition: Form-Data;name=\"b\"\r\n\r\n2\r\n--z--",
	}},
	{parts("x", "a", "2", "b", "1")},
	{parts("x", "a", "1", "a", "2")},
	{parts("x", "a", "2", "a", "1")},
	{parts("x", "file", "1")},
	{parts("x", "@a.txt", "1"), parts("y", "@a.txt", "1")},
	{parts("x", "@dir/a.txt", "1")},
	{parts("x", "@a.txt", "2")},
	{{kind: "multipart/form-data; boundary=x", body: "--x\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n1"}},
	{{kind: "multipart/form-data; boundary=x", body: "no parts"}},
	{{kind: "multipart/form-data; boundary=x", body: "none here either"}},
	{{kind: "multipart/form-data", body: "no boundary"}},
}

func TestFingerprintsFollowMeaning(t *testing.T) {
	seen := map[string]sample{}
	for _, spellings := range meanings {
		want := must.Get(spellings[0].fingerprint())
		if other, ok := seen[want]; ok {
			t.Errorf("%q and %q share a fingerprint", other, spellings[0])
		}
		seen[want] = spellings[0]
		for _, s := range spellings[1:] {
			if must.Get(s.fingerprint()) != want {
				t.Errorf("%q differs from %q", s, spellings[0])
			}
		}
	}
}

// Users have these stored. A change would turn their retries into 422s during an upgrade.
func TestFingerprintsNeverChange(t *testing.T) {
	for s, want := range map[sample]string{
		{target: "/orders/a%2Fb?b=2&a=1"}:                    "14b5aee550a2ad0e990d15528af67d1dc20a8ef440f5c9e8f8d15ff59db4d1c6",
		{kind: jsonType, body: `{"b":[10.50,"é"],"a":null}`}: "e689b007f531fc30d5b8f4b68fd4b8ba45f84c2073c69b1228aad1a504b40ccf",
		{kind: formType, body: "b=x+y&a=1"}:                  "6008c984a297dcf151c35b6e880d43ba77653c840bc1bbaab859e59bc3141d60",
		{kind: "image/png", body: "\x89PNG"}:                 "ab94ec58305e3132984caf0792c63d56923468c6c73fcbb76b5befc0101425fd",
		parts("x", "note", "hello", "@scan.pdf", "%PDF"):     "36c856cf0181156e9ef3866fee1255a20d7bda2d1931e971d583f0157068f602",
	} {
		if got := must.Get(s.fingerprint()); got != want {
			t.Errorf("%q: %s", s, got)
		}
	}
}

func TestAStrippedPrefixStillCounts(t *testing.T) {
	seen := map[string]bool{}
	for _, prefix := range []string{"/v1", "/v2"} {
		http.StripPrefix(prefix, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			seen[string(must.Get(oncehttp.Fingerprint(r, nil)))] = true
		})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, prefix+"/pay", nil))
	}
	if len(seen) != 2 {
		t.Error("/v1/pay and /v2/pay share a fingerprint")
	}
}

// FuzzFingerprint writes two fields in each encoding: respelling them keeps the fingerprint, and changing one does not.
func FuzzFingerprint(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "B", " ", "&", "=", "+", "%", "%41", `"`, `\`, ";", "\r\n", "--", "é", "\x00", "{", "1234567890123456789"}
	text := func() (s string) {
		for range random.IntN(6) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 300 {
		f.Add(text(), text(), text())
	}
	f.Fuzz(func(t *testing.T, a, b, changed string) {
		if strings.Contains(a+b+changed, "boundary") || strings.ToValidUTF8(a+" "+b+" "+changed, "") != a+" "+b+" "+changed {
			return // the encoders below could not carry it
		}
		quote := func(s string) []byte { return must.Get(json.Marshal(s)) }
		for _, spell := range []func(a, b string) [2]sample{
			func(a, b string) [2]sample {
				return [2]sample{
					{kind: jsonType, body: fmt.Sprintf(`{"a":%s,"b":%s}`, quote(a), quote(b))},
					{kind: jsonType, body: fmt.Sprintf("{\n \"b\" : %s,\n \"\\u0061\" : %s\n}", quote(b), quote(a))},
				}
			},
			func(a, b string) [2]sample {
				return [2]sample{
					{kind: formType, body: url.Values{"a": {a}, "b": {b}}.Encode()},
					{kind: formType, body: "b=" + strings.ReplaceAll(url.QueryEscape(b), "+", "%20") + "&%61=" + url.QueryEscape(a)},
				}
			},
			func(a, b string) [2]sample {
				return [2]sample{parts("boundary1", "a", a, "@b", b), parts("boundary22", "@b", b, "a", a)}
			},
		} {
			same, other := spell(a, b), spell(a, changed)[1]
			if must.Get(same[0].fingerprint()) != must.Get(same[1].fingerprint()) {
				t.Errorf("%q differs from %q", same[0], same[1])
			}
			if (must.Get(same[0].fingerprint()) == must.Get(other.fingerprint())) != (b == changed) {
				t.Errorf("%q is misjudged against %q", same[0], other)
			}
		}
	})
}

func FuzzFingerprintOfAnyBody(f *testing.F) {
	for _, spellings := range meanings {
		f.Add(spellings[0].kind, spellings[0].body)
	}
	f.Fuzz(func(t *testing.T, kind, body string) {
		s := sample{kind: kind, body: body}
		first, err := s.fingerprint()
		if err != nil && !strings.Contains(err.Error(), "nested") {
			t.Fatalf("%q is refused: %v", s, err)
		}
		if again, _ := s.fingerprint(); again != first {
			t.Fatalf("%q has two fingerprints", s)
		}
	})
}

// A form that outer middleware has parsed goes by net/url, which shows what reading it in place must come to.
func FuzzFormIsReadAsNetURLReadsIt(f *testing.F) {
	for _, body := range []string{"a=%4", "a=%zz", "%=1", "b&a=&&=c", "a=1;b", "b=%2f+%20~*\xff&a=2&a=1", "a=" + strings.Repeat("%41x", 999)} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		parsed := httptest.NewRequest(http.MethodPost, "/", nil)
		var err error
		if parsed.PostForm, err = url.ParseQuery(body); len(parsed.PostForm) == 0 || json.Valid([]byte(body)) || strings.ContainsAny(body, "[{") {
			return
		}
		if same := must.Get(sample{kind: formType, body: body}.fingerprint()) == hex.EncodeToString(must.Get(oncehttp.Fingerprint(parsed, nil))); same != (err == nil) {
			t.Errorf("%q: the same fingerprint is %v, and net/url says %v", body, same, err)
		}
	})
}
