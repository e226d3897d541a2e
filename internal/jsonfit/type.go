// Package jsonfit finds, and where it can mends, what encoding/json would drop or
// change without an error.
package jsonfit

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
)

// A check is a type and the question asked of it.
type check struct {
	t         reflect.Type
	roundTrip bool // must it come back, or only be written whole?
}

var verdicts sync.Map // check to error

// Type returns an error if a value of type t could come back from JSON changed.
func Type(t reflect.Type) error { return check{t, true}.cached() }

func (c check) cached() error {
	verdict, known := verdicts.Load(c)
	if !known {
		verdict = (&typeWalk{c.roundTrip, map[reflect.Type]bool{}}).visit(c.t)
		verdicts.Store(c, verdict)
	}
	err, _ := verdict.(error)
	return err
}

type typeWalk struct {
	roundTrip bool
	seen      map[reflect.Type]bool
}

func (w *typeWalk) visit(t reflect.Type) error {
	if w.seen[t] {
		return nil
	}
	w.seen[t] = true

	if t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface && EncodesItself(t) {
		return w.visitMarshaler(t)
	}
	switch t.Kind() {
	case reflect.Interface:
		if w.roundTrip {
			return fmt.Errorf("%v is an interface, whose value would come back as another type", t)
		}
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("JSON has no form for %v", t)
	case reflect.Map:
		if key := reflect.Zero(t.Key()); key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() && !EncodesItself(t.Key()) {
			return fmt.Errorf("JSON has no form for the keys of %v", t)
		}
		// JSON takes a string key as it is, whatever its methods.
		if key := t.Key(); w.roundTrip && key.Kind() != reflect.String &&
			key.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && !implements[encoding.TextUnmarshaler](key) {
			return fmt.Errorf("the keys of %v can marshal themselves but not unmarshal themselves", t)
		}
		return cmp.Or(checkUnaddressable(t.Elem()), w.visit(t.Elem()))
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return w.visit(t.Elem())
	case reflect.Struct:
		return w.visitFields(t, map[string]bool{})
	}
	return nil
}

// visitFields adds the JSON names of t's fields, and of those it embeds, to names.
func (w *typeWalk) visitFields(t reflect.Type, names map[string]bool) error {
	for field := range t.Fields() {
		if skipped(field) {
			continue
		}
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := indirect(field.Type)
		flattened := isFlattened(field)
		if !field.IsExported() && (!flattened || inner != field.Type) {
			return fmt.Errorf("%v has the unexported field %s, which JSON leaves out", t, field.Name)
		}

		if flattened {
			name = "embedded " + inner.String() // ends a cycle of embedded pointers
		} else if name == "" {
			name = field.Name
		}
		if names[name] {
			return fmt.Errorf("%v has a second field named %q, which JSON leaves out", t, name)
		}
		names[name] = true

		visit := w.visit
		if flattened {
			visit = func(reflect.Type) error { return w.visitFields(inner, names) }
		}
		if err := visit(field.Type); err != nil {
			return err
		}
	}
	return nil
}

func (w *typeWalk) visitMarshaler(t reflect.Type) error {
	if w.roundTrip && !implements[json.Unmarshaler](t) && !implements[encoding.TextUnmarshaler](t) {
		return fmt.Errorf("%v can marshal itself but not unmarshal itself", t)
	}
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return nil
	}
	// A struct that embeds time.Time, say, inherits a method that writes the time alone.
	for field := range t.Fields() {
		if field.Anonymous && EncodesItself(field.Type) && writesOnly(t, field) {
			return fmt.Errorf("%v is marshalled by its embedded %v, which leaves its other fields out", t, field.Type)
		}
	}
	return nil
}

// writesOnly tells an inherited method from t's own by what it writes, since
// reflection cannot.
func writesOnly(t reflect.Type, embedded reflect.StructField) (same bool) {
	defer func() { same = same || recover() != nil }() // an inherited method, on a nil pointer
	whole, _ := json.Marshal(reflect.New(t).Interface())
	part, _ := json.Marshal(reflect.New(indirect(embedded.Type)).Interface())
	return bytes.Equal(whole, part)
}

// checkUnaddressable is for a t in a map or an interface. There JSON cannot call
// a method on *t, and writes a big.Int, say, as {}.
func checkUnaddressable(t reflect.Type) error {
	switch {
	case t.Implements(reflect.TypeFor[json.Marshaler]()):
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && !implements[json.Marshaler](t):
	case EncodesItself(t):
		return fmt.Errorf("in a map or an interface, JSON marshals %v only through a pointer", t)
	case t.Kind() == reflect.Array:
		return checkUnaddressable(t.Elem())
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if err := checkUnaddressable(field.Type); err != nil && !skipped(field) {
				return err
			}
		}
	}
	return nil
}

// EncodesItself reports whether t or *t has a method that JSON calls to write it.
func EncodesItself(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t)
}

func implements[Interface any](t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[Interface]()) || reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}

// skipped reports whether a field holds nothing, or its author has left it out.
func skipped(field reflect.StructField) bool {
	return field.Tag.Get("json") == "-" || field.Name == "_" || (!field.IsExported() && field.Type.Size() == 0)
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
