package canonjson_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/onceward/onceward/internal/canonjson"
)

// Hashes of these outputs are stored by users. A row may be added, but never changed.
var storedForms = []struct{ in, want string }{
	{" {\t\"b\" : [ 1 , true , null ] ,\r\n\"a\" : false } ", `{"a":false,"b":[1,true,null]}`},
	{`{"z":{"y":1,"x":[{"q":1,"p":2},{},{"p":1}]},"a":{"a":{"c":1,"b":2}}}`, `{"a":{"a":{"b":2,"c":1}},"z":{"x":[{"p":2,"q":1},{},{"p":1}],"y":1}}`},
	{`{"a!":1,"a":2,"":3,"B":4,"é":5}`, `{"":3,"B":4,"a":2,"a!":1,"é":5}`},
	{`{"b":0,"a":2,"\u0061":1}`, `{"a":2,"a":1,"b":0}`},
	{`"\u0041\/\u00E9\ud83d\uDE00\u2028\u007f"`, "\"A/é😀\u2028\x7f\""},
	{`"\u0022\u005c\u0008\u000C\u000a\u000d\u0009\u0000\u001F"`, `"\"\\\b\f\n\r\t\u0000\u001f"`},
	{`"\uD800 \uDC00\uD800\u0041\ufffd"`, `"\ud800 \udc00\ud800A` + "\ufffd\""},
	{"\"\xff\xed\xa0\x80\"", "\"\xff\xed\xa0\x80\""},
	{`[0,-0,0.00,0e7,1,1.0,100,1E+2,10.50,1.05e1,-0.0012,12e-004]`, `[0,0,0,0,1,1,1e2,1e2,105e-1,105e-1,-12e-4,12e-4]`},
	{`[9223372036854775807,0.1000000000000000000001]`, `[9223372036854775807,1000000000000000000001e-22]`},
	{`[10e999999999999999,1.0E1000000000000000]`, `[1e1000000000000000,1.0E1000000000000000]`},
}

var notJSON = []string{
	"", " ", "{", "[", "]", "[1,]", "[,1]", "[1 2]", `{"a"}`, `{"a":}`, `{"a":1,}`, `{a:1}`, `{"a":1 "b":2}`, "1 2", "1\x00",
	"tru", "nul", "True", "01", "-", "+1", "1.", ".5", "1e", "1e+-1", "- 1", "NaN", `"`, `"\`, `"\x"`, `"\u12"`, `"\u12g4"`,
	`"\ud800\u12"`, "\"a\nb\"", "\"a long string with a\ttab inside\"", "\ufeff{}",
}

func canonical(t *testing.T, text string) string {
	t.Helper()
	out, err := canonjson.Append(nil, []byte(text))
	if err != nil {
		t.Fatalf("Append(%q): %v", text, err)
	}
	return string(out)
}

func TestStoredFormsNeverChange(t *testing.T) {
	for _, form := range storedForms {
		got, err := canonjson.Append([]byte("kept "), []byte(form.in))
		if err != nil || string(got) != "kept "+form.want {
			t.Errorf("Append(%q) = %q, %v; want %q", form.in, got, err, form.want)
		}
	}
}

func TestDifferentDocumentsStayDifferent(t *testing.T) {
	seen := map[string]string{}
	for _, text := range []string{
		`1234567890123456789`, `1234567890123456788`, `"1234567890123456789"`, `1e400`, `1e401`, `-1e400`, `1e-400`, `0`,
		`1e18446744073709551616`, `1`, `{"a":1,"a":2}`, `{"a":2,"a":1}`, `{"a":1}`, `{"a":2}`, `{"a":1,"a":1}`,
		`"\ud800"`, `"\ud801"`, `"\\ud800"`, `"\ufffd"`, "\"\xff\"", "\"\xfe\"", `"\u00ff"`, "\"\xed\xa0\x80\"",
		`["a","b"]`, `["b","a"]`, `["a\",\"b"]`, `["a\u0022,\u0022c"]`, `["a","c"]`, `[]`, `{}`, `null`, `""`,
	} {
		form := canonical(t, text)
		if other, ok := seen[form]; ok {
			t.Errorf("%q and %q are both %q", other, text, form)
		}
		seen[form] = text
	}
}

func TestTextThatIsNotJSONIsRefused(t *testing.T) {
	for _, text := range notJSON {
		got, err := canonjson.Append([]byte("kept"), []byte(text))
		if !errors.Is(err, canonjson.ErrSyntax) || string(got) != "kept" {
			t.Errorf("Append(%q) = %q, %v", text, got, err)
		}
	}
}

func TestNestingIsLimited(t *testing.T) {
	for opening, closing := range map[string]string{"[": "]", `{"b":0,"a":`: "}"} {
		deepest := strings.Repeat(opening, canonjson.MaxDepth) + "1" + strings.Repeat(closing, canonjson.MaxDepth)
		canonical(t, deepest)
		if _, err := canonjson.Append(nil, []byte("["+deepest+"]")); !errors.Is(err, canonjson.ErrTooDeep) {
			t.Errorf("one level too many of %s: %v", opening, err)
		}
	}
}

func TestSpellingDoesNotMatter(t *testing.T) {
	for seed := range uint64(2000) {
		var texts [2]string
		for i := range texts {
			s := speller{meaning: rand.New(rand.NewPCG(seed, 0)), style: rand.New(rand.NewPCG(seed, uint64(i+1)))}
			texts[i] = s.value(4)
		}
		if a, b := canonical(t, texts[0]), canonical(t, texts[1]); a != b {
			t.Fatalf("seed %d: %s gives %s, but %s gives %s", seed, texts[0], a, texts[1], b)
		}
		checkAgainstStandardLibrary(t, []byte(texts[0]))
	}
}

// Spaces make an object large, and a large one is read in another way.
func TestSmallAndLargeObjectsComeOutAlike(t *testing.T) {
	for seed := range uint64(300) {
		s := speller{meaning: rand.New(rand.NewPCG(seed, 0)), style: rand.New(rand.NewPCG(seed, 1))}
		text := "[" + strings.Repeat(s.value(4)+",", 40) + `{"b":1,"a":2,"b":0}]`
		spaced := strings.ReplaceAll(text, "}", strings.Repeat(" ", 1900+int(seed))+"}")
		if small, large := canonical(t, text), canonical(t, spaced); small != large {
			t.Fatalf("seed %d: %s, but with spaces %s", seed, small, large)
		}
	}
}

// A speller writes a random document: meaning decides what it says, and style how.
type speller struct{ meaning, style *rand.Rand }

func (s speller) value(depth int) string {
	space := []string{"", " ", "\n\t"}[s.style.IntN(3)]
	kind := s.meaning.IntN(2 + min(depth, 1)*3)
	if kind == 0 {
		return space + s.text("")
	}
	if kind == 1 {
		zeros := s.style.IntN(4)
		return fmt.Sprintf("%d%se%d%s", s.meaning.Int64N(1999)*2-1999, strings.Repeat("0", zeros), s.meaning.IntN(9)-4-zeros, space)
	}
	items := make([]string, s.meaning.IntN(5))
	for i := range items {
		items[i] = s.value(depth - 1)
	}
	if kind == 2 {
		return "[" + strings.Join(items, ",") + space + "]"
	}
	for i := range items {
		items[i] = s.text(fmt.Sprint(i)) + space + ":" + items[i]
	}
	s.style.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return "{" + space + strings.Join(items, ",") + "}"
}

func (s speller) text(suffix string) string {
	alphabet := []rune("ab /\"\\\n\x01é中😀")
	out := []byte{'"'}
	for range s.meaning.IntN(20) {
		char := alphabet[s.meaning.IntN(len(alphabet))]
		if char >= ' ' && char != '"' && char != '\\' && s.style.IntN(4) > 0 {
			out = append(out, string(char)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, char) {
			out = fmt.Appendf(out, `\u%04X`, unit)
		}
	}
	return string(out) + suffix + `"`
}

func FuzzAppend(f *testing.F) {
	for _, form := range storedForms {
		f.Add([]byte(form.in))
	}
	for _, text := range notJSON {
		f.Add([]byte(text))
	}
	f.Fuzz(checkAgainstStandardLibrary)
}

func checkAgainstStandardLibrary(t *testing.T, text []byte) {
	out, err := canonjson.Append(nil, text)
	if errors.Is(err, canonjson.ErrTooDeep) {
		return
	}
	if (err == nil) != json.Valid(text) {
		t.Fatalf("Append(%q): %v, but json.Valid disagrees", text, err)
	}
	if err != nil {
		return
	}
	if again := canonical(t, string(out)); again != string(out) {
		t.Fatalf("%q gives %q, which gives %q", text, out, again)
	}
	// encoding/json merges keys that differ only in broken characters, and then their order matters to it.
	before, after := decode(t, text), decode(t, out)
	if !reflect.DeepEqual(before, after) && !strings.ContainsRune(fmt.Sprint(before), '\ufffd') {
		t.Fatalf("%q gives %q, which means something else", text, out)
	}
}

func decode(t *testing.T, text []byte) any {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	var v any
	if err := dec.Decode(&v); err != nil {
		t.Fatalf("decoding %q: %v", text, err)
	}
	return exact(v)
}

// exact replaces each number by its value as a fraction, or by its digits alone where a float64 is far from it.
func exact(v any) any {
	switch v := v.(type) {
	case json.Number:
		if rounded, _ := v.Float64(); rounded == 0 || math.IsInf(rounded, 0) {
			digits, _, _ := strings.Cut(strings.ToLower(v.String()), "e")
			return json.Number(strings.Trim(strings.ReplaceAll(digits, ".", ""), "-0"))
		}
		value, _ := new(big.Rat).SetString(v.String())
		return json.Number(value.String())
	case []any:
		for i := range v {
			v[i] = exact(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = exact(v[key])
		}
	}
	return v
}

func BenchmarkAppend(b *testing.B) {
	const item = `{"sku":"A-1042-XL","quantity":2,"price":19.90,"description":"A cotton shirt, blue, with long sleeves"},`
	var wide strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&wide, `"%d":1,`, i*7919%100_000)
	}
	for _, doc := range []struct{ name, text string }{
		{"order", `{"items":[` + strings.Repeat(item, 10) + `null],"customer":"cus_9s6XKzkNRiz8i3"}`},
		{"deep", strings.Repeat(`{"b":0,"a":`, 1000) + `"` + strings.Repeat("x", 1<<20) + `"` + strings.Repeat("}", 1000)},
		{"wide", "{" + wide.String() + `"":0}`},
	} {
		b.Run(doc.name, func(b *testing.B) {
			src := []byte(doc.text)
			dst := make([]byte, 0, 2*len(src))
			b.SetBytes(int64(len(src)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := canonjson.Append(dst, src); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
