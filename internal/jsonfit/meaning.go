package jsonfit

import (
	"reflect"
	"slices"
	"time"
)

// Meaning returns text, the JSON of value, without what makes equal values differ:
// times are in UTC, nil maps and slices are empty, and a struct's fields that are zero
// or empty are left out. A type with its own marshalling counts as what it writes.
func Meaning(value any, text []byte) []byte {
	meaning, _ := appendMeaning(make([]byte, 0, len(text)), reflect.ValueOf(value), text, parse(text, 0))
	return meaning
}

// appendMeaning also reports whether v is zero or empty. A pointer to such a value is not.
func appendMeaning(dst []byte, v reflect.Value, text []byte, n node) (_ []byte, empty bool) {
	if !v.IsValid() {
		return append(dst, text[n.start:n.end]...), false
	}
	switch kind := v.Kind(); {
	case (kind == reflect.Pointer || kind == reflect.Interface) && !v.IsNil():
		dst, _ = appendMeaning(dst, v.Elem(), text, n)
		return dst, false
	case isTime(v.Type()):
		var instant time.Time
		if instant.UnmarshalJSON(text[n.start:n.end]) == nil {
			return append(instant.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"'), v.IsZero() || instant.IsZero()
		}
	case EncodesItself(v.Type()):
	case kind == reflect.Map && v.Len() == 0:
		return append(dst, "{}"...), true
	case kind == reflect.Slice && v.Len() == 0 && v.Type().Elem().Kind() == reflect.Uint8:
		return append(dst, `""`...), true
	case kind == reflect.Slice && v.Len() == 0:
		return append(dst, "[]"...), true
	case n.kind == '{' || n.kind == '[':
		dst, empty = appendParts(dst, v, text, n)
		return dst, empty && (kind == reflect.Struct || kind == reflect.Array)
	}
	return append(dst, text[n.start:n.end]...), v.IsZero()
}

func appendParts(dst []byte, v reflect.Value, text []byte, n node) (_ []byte, allEmpty bool) {
	dst, allEmpty = append(dst, n.kind), true
	first := len(dst)
	for child, part := range n.parts(v, false) {
		var empty bool
		before := len(dst)
		if before > first {
			dst = append(dst, ',')
		}
		if n.kind == '{' {
			dst = append(dst, text[child.nameAt:child.start]...)
		}
		if dst, empty = appendMeaning(dst, part, text, child); empty && v.Kind() == reflect.Struct {
			dst = dst[:before]
		}
		allEmpty = allEmpty && empty
	}
	for _, name := range zeroEmbedded(v) {
		if len(dst) > first {
			dst = append(dst, ',')
		}
		dst, allEmpty = append(dst, `"embedded `+name+`":{}`...), false
	}
	return append(dst, text[n.end-1]), allEmpty
}

// zeroEmbedded names the embedded pointers of a struct that point to zero, and so leave no field to show that they are set.
func zeroEmbedded(v reflect.Value) (names []string) {
	if v.Kind() != reflect.Struct || !slices.ContainsFunc(fieldsOf(v.Type()), func(f field) bool { return len(f.index) > 1 }) {
		return nil
	}
	for _, f := range reflect.VisibleFields(v.Type()) {
		if part, err := v.FieldByIndexErr(f.Index); err == nil && isFlattened(f) && part.Kind() == reflect.Pointer && !part.IsNil() && part.Elem().IsZero() {
			names = append(names, f.Name)
		}
	}
	return names
}

// isTime reports whether t is time.Time, or a struct that only embeds it.
func isTime(t reflect.Type) bool {
	if t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Anonymous {
		t = t.Field(0).Type
	}
	return t == reflect.TypeFor[time.Time]()
}
