package jsonfit

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A field is a struct's field, or one of a struct that it embeds, as JSON sees it.
type field struct {
	name     string
	index    []int
	optional bool // JSON may leave it out
}

var fieldsByType sync.Map // reflect.Type to []field

func fieldsOf(t reflect.Type) []field {
	fields, known := fieldsByType.Load(t)
	if !known {
		fields = appendFields(nil, t, field{}, []reflect.Type{t})
		fieldsByType.Store(t, fields)
	}
	return fields.([]field)
}

func appendFields(fields []field, t reflect.Type, parent field, within []reflect.Type) []field {
	for declared := range t.Fields() {
		name, options, _ := strings.Cut(declared.Tag.Get("json"), ",")
		f := field{cmp.Or(name, declared.Name), slices.Concat(parent.index, declared.Index), parent.optional || strings.Contains(options, "omit")}
		switch inner := indirect(declared.Type); {
		case skipped(declared):
		case !isFlattened(declared):
			fields = append(fields, f)
		case !slices.Contains(within, inner):
			f.optional = parent.optional || inner != declared.Type
			fields = appendFields(fields, inner, f, append(within, inner))
		}
	}
	return fields
}

// isFlattened reports whether JSON writes the fields of an embedded struct in its place.
func isFlattened(f reflect.StructField) bool {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return f.Anonymous && name == "" && indirect(f.Type).Kind() == reflect.Struct
}

// findField returns the exported field that JSON reads name into, or nil.
func findField(t reflect.Type, name string) *field {
	fields := fieldsOf(t)
	i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
	if i < 0 {
		i = slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, name) })
	}
	if i < 0 || !t.FieldByIndex(fields[i].index).IsExported() {
		return nil
	}
	return &fields[i]
}

// Holds reports whether a t can hold a value of a type for which match is true. It
// does not look inside interfaces.
func Holds(t reflect.Type, match func(reflect.Type) bool) bool {
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type) bool
	visit = func(t reflect.Type) bool {
		if seen[t] {
			return false
		}
		if seen[t] = true; match(t) {
			return true
		}
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			return visit(t.Elem())
		case reflect.Struct:
			return slices.ContainsFunc(fieldsOf(t), func(f field) bool { return visit(t.FieldByIndex(f.index).Type) })
		}
		return false
	}
	return visit(t)
}
