package result

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/onceward/onceward/internal/jsonfit"
)

// jsonCodec is the default codec. It fails rather than change a value.
type jsonCodec[T any] struct{}

// traits say which of the slower steps the values of a type need.
type traits struct{ raw, readsItself bool }

var traitsByType sync.Map // reflect.Type to traits

func traitsOf(t reflect.Type) traits {
	found, known := traitsByType.Load(t)
	if !known {
		found = traits{jsonfit.Holds(t, jsonfit.IsRaw), jsonfit.Holds(t, jsonfit.ReadsItself)}
		traitsByType.Store(t, found)
	}
	return found.(traits)
}

// An encoder leaves HTML unescaped, as json.Marshal does not: that would rewrite a json.RawMessage.
type encoder struct {
	*json.Encoder
	text []byte
}

func (e *encoder) Write(text []byte) (int, error) {
	e.text = append(e.text, text...)
	return len(text), nil
}

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.Encoder = json.NewEncoder(e)
	e.SetEscapeHTML(false)
	return e
}}

func (jsonCodec[T]) Marshal(value T) ([]byte, error) {
	e := encoders.Get().(*encoder)
	// A pointer, so that methods with pointer receivers are used both ways.
	if err := e.Encode(&value); err != nil {
		return nil, err
	}
	text := bytes.TrimSuffix(e.text, []byte("\n"))
	e.text = nil
	encoders.Put(e)
	if traitsOf(reflect.TypeFor[T]()).raw {
		text = jsonfit.KeepRaw(&value, text)
	}

	// JSON writes U+FFFD for bytes that are not text, so only then is there any to find.
	if bytes.Contains(text, []byte(`\ufffd`)) || bytes.Contains(text, []byte("\ufffd")) {
		return text, jsonfit.Value(&value)
	}
	return text, nil
}

// A strictDecoder refuses unknown fields, which shows cheaply that none was renamed.
// Only a Decoder can do that, and a new one costs more than a small result.
type strictDecoder struct {
	*json.Decoder
	text strings.Reader
}

var decoders = sync.Pool{New: func() any {
	d := new(strictDecoder)
	d.Decoder = json.NewDecoder(&d.text)
	d.DisallowUnknownFields()
	return d
}}

func decodeStrictly(text string, pointer any) bool {
	d := decoders.Get().(*strictDecoder)
	d.text.Reset(text)
	end := d.InputOffset() + int64(len(text))
	whole := d.Decode(pointer) == nil && d.InputOffset() == end
	if whole { // after any other, the next result would start with what is left
		d.text.Reset("")
		decoders.Put(d)
	}
	return whole
}

func (c jsonCodec[T]) Unmarshal(text []byte) (T, error) { return c.decode(string(text)) }

// decode takes the text as Redis's reply holds it, so that it is seldom copied.
func (jsonCodec[T]) decode(text string) (value T, err error) {
	traits := traitsOf(reflect.TypeFor[T]())
	if traits.readsItself || !decodeStrictly(text, &value) {
		value = *new(T)
		text := []byte(text)
		if err = json.Unmarshal(text, &value); err == nil {
			err = jsonfit.Renamed(&value, text)
		}
	}
	if err == nil && traits.raw {
		jsonfit.RestoreRaw(&value, []byte(text))
	}

	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// Its own text can quote the result.
		err = fmt.Errorf("what is stored for %q is no %v", mistyped.Field, mistyped.Type)
	}
	return value, err
}
