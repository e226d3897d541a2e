package oncehttp

import (
	"reflect"
	"strings"
	"testing"

	"github.com/onceward/onceward/adapter"
)

// Users' Redis holds responses in this form, so every later release must read it.
var storedResponses = map[string]*response{
	"\x01\xc9\x01\x00\x03\x00\x08Location\x01\x02/7\x01\x04Vary\x02\x01a\x01b\x02\x03Old\x00\x01\x00\x03Sum\x01\x01s{\x00}": {
		status: 201,
		headers: []edit{
			{setValues, "Location", []string{"/7"}}, {addValues, "Vary", []string{"a", "b"}}, {deleteName, "Old", []string{}},
		},
		trailers: []edit{{setValues, "Sum", []string{"s"}}},
		body:     []byte("{\x00}"),
	},
	"\x01\xc8\x01\x01\x00\x00": {status: 200, lost: true, headers: []edit{}, trailers: []edit{}, body: []byte{}},
}

func TestStoredResponsesNeverChange(t *testing.T) {
	for stored, want := range storedResponses {
		if got, err := (codec{}).Unmarshal([]byte(stored)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q reads as %+v, %v", stored, got, err)
		}
		if got, _ := (codec{}).Marshal(want); string(got) != stored {
			t.Errorf("%+v is written as %q", want, got)
		}
	}
}

func TestADamagedOrNewerResponseIsAnError(t *testing.T) {
	damaged := []string{"\x02\xc8\x01\x00\x00\x00", "\x01\x63\x00\x00\x00", "\x01\xc8\x01\x00\x01\x03\x00\x00\x00", `{"id":7}`}
	for stored, resp := range storedResponses {
		for size := range len(stored) - len(resp.body) {
			damaged = append(damaged, stored[:size])
		}
	}
	for _, stored := range damaged {
		if got, err := (codec{}).Unmarshal([]byte(stored)); err == nil {
			t.Errorf("%q reads as %+v", stored, got)
		}
	}
}

func FuzzStoredResponse(f *testing.F) {
	for stored := range storedResponses {
		f.Add([]byte(stored))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		resp, err := codec{}.Unmarshal(stored)
		if err != nil {
			return
		}
		resp.headers, resp.trailers = replayable(resp.headers), replayable(resp.trailers)
		written, _ := codec{}.Marshal(resp)
		if again, err := (codec{}).Unmarshal(written); err != nil || !reflect.DeepEqual(again, resp) {
			t.Errorf("%+v comes back as %+v, %v", resp, again, err)
		}
	})
}

func FuzzHeaderKey(f *testing.F) {
	for _, seed := range []string{"k", `"k"`, `a"\b`, `"a";p=1, "a"`, `"\`, " , "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := headerKey([]string{text}); err == nil && adapter.CheckKey(key) != nil {
			t.Errorf("%q gives the bad key %q", text, key)
		}
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
		if key, err := headerKey([]string{quoted}); adapter.CheckKey(text) == nil && key != text {
			t.Errorf("%s gives %q, %v", quoted, key, err)
		}
	})
}
