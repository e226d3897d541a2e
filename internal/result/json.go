package result

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/onceward/onceward/internal/jsonfit"
)

// jsonCodec is the default codec. It fails rather than change a value.
type jsonCodec[T any] struct{}

func (jsonCodec[T]) Marshal(value T) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false) // it would rewrite a json.RawMessage
	// A pointer, so that methods with pointer receivers are used both ways.
	if err := encoder.Encode(&value); err != nil {
		return nil, err
	}
	text := bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))

	// JSON writes U+FFFD for bytes that are not text, so only then is there any to find.
	if bytes.Contains(text, []byte(`\ufffd`)) || bytes.Contains(text, []byte("\ufffd")) {
		return text, jsonfit.Value(&value)
	}
	return text, nil
}

// A strictDecoder refuses unknown fields, so that a renamed one does not come back
// empty. Only a Decoder can do that, and a new one costs more than a small result.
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

func (jsonCodec[T]) Unmarshal(text []byte) (value T, err error) {
	d := decoders.Get().(*strictDecoder)
	d.text.Reset(text)
	end := d.InputOffset() + int64(len(text))
	err = d.Decode(&value)
	if err == nil && d.InputOffset() == end { // or the next result would start with what is left
		d.text.Reset(nil)
		decoders.Put(d)
	}

	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// Its own text can quote the result.
		err = fmt.Errorf("what is stored for %q is no %v", mistyped.Field, mistyped.Type)
	}
	return value, err
}
