package result

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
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

func (jsonCodec[T]) Marshal(value T) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false) // it would rewrite a json.RawMessage
	// A pointer, so that methods with pointer receivers are used both ways.
	if err := encoder.Encode(&value); err != nil {
		return nil, err
	}
	text := bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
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
	text bytes.Reader
}

var decoders = sync.Pool{New: func() any {
	d := new(strictDecoder)
	d.Decoder = json.NewDecoder(&d.text)
	d.DisallowUnknownFields()
	return d
}}

func decodeStrictly(text []byte, pointer any) bool {
	d := decoders.Get().(*strictDecoder)
	d.text.Reset(text)
	end := d.InputOffset() + int64(len(text))
	whole := d.Decode(pointer) == nil && d.InputOffset() == end
	if whole { // after any other, the next result would start with what is left
		d.text.Reset(nil)
		decoders.Put(d)
	}
	return whole
}

func (jsonCodec[T]) Unmarshal(text []byte) (value T, err error) {
	traits := traitsOf(reflect.TypeFor[T]())
	if traits.readsItself || !decodeStrictly(text, &value) {
		value = *new(T)
		if err = json.Unmarshal(text, &value); err == nil {
			err = jsonfit.Renamed(&value, text)
		}
	}
	if err == nil && traits.raw {
		jsonfit.RestoreRaw(&value, text)
	}

	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// Its own text can quote the result.
		err = fmt.Errorf("what is stored for %q is no %v", mistyped.Field, mistyped.Type)
	}
	return value, err
}
