package jsonfit

import (
	"bytes"
	"encoding/json"
	"reflect"

	"github.com/onceward/onceward/internal/canonjson"
)

// IsRaw reports whether a t is JSON text that is kept as bytes, as a json.RawMessage is.
func IsRaw(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && implements[json.Marshaler](t)
}

// KeepRaw returns text, the JSON of the value at pointer, with each raw message spelt
// as it is in the value. encoding/json takes the white space out of them.
func KeepRaw(pointer any, text []byte) []byte {
	var kept []byte
	copied := 0
	eachRaw(reflect.ValueOf(pointer), text, parse(text, 0), false, func(raw reflect.Value, n node) {
		kept = append(append(kept, text[copied:n.start]...), raw.Bytes()...)
		copied = n.end
	})
	if copied == 0 {
		return text
	}
	return append(kept, text[copied:]...)
}

// RestoreRaw gives each raw message that was read from text into the value at pointer
// the white space around it, which encoding/json leaves behind.
func RestoreRaw(pointer any, text []byte) {
	eachRaw(reflect.ValueOf(pointer), text, parse(text, 0), true, func(raw reflect.Value, n node) {
		if raw.CanSet() {
			raw.SetBytes(bytes.Clone(text[n.start:n.end]))
		}
	})
}

// eachRaw visits the raw messages in v that text spells in another way.
func eachRaw(v reflect.Value, text []byte, n node, store bool, visit func(reflect.Value, node)) {
	switch v = deref(v); {
	case !v.IsValid():
	case !IsRaw(v.Type()):
		for child, part := range n.parts(v, store) {
			eachRaw(part, text, child, store, visit)
		}
	case !bytes.Equal(v.Bytes(), text[n.start:n.end]) && sameMeaning(v.Bytes(), text[n.start:n.end]):
		visit(v, n)
	}
}

func sameMeaning(a, b []byte) bool {
	a, aErr := canonjson.Append(nil, a)
	b, bErr := canonjson.Append(nil, b)
	return aErr == nil && bErr == nil && bytes.Equal(a, b)
}
