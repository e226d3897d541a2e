package jsonfit

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// ReadsItself reports whether a t has its own UnmarshalJSON, which could pass over
// unknown fields however strict the decoder is.
func ReadsItself(t reflect.Type) bool {
	return t.Kind() != reflect.Pointer && t != reflect.TypeFor[time.Time]() && !IsRaw(t) && implements[json.Unmarshaler](t)
}

// Renamed returns an error if a field of text, which has been read into the value at
// pointer, may have been renamed: the value has no place for it, and has a place that
// text did not fill. A place that JSON may leave out counts only in the same object.
func Renamed(pointer any, text []byte) error {
	s := renameSearch{text: text}
	s.visit(reflect.ValueOf(pointer), parse(text, 0))
	if s.unknown != "" && s.unfilled != "" {
		return fmt.Errorf("the stored field %q is unknown, and may be what is now %q", s.unknown, s.unfilled)
	}
	return nil
}

type renameSearch struct {
	text              []byte
	unknown, unfilled string
}

func (s *renameSearch) visit(v reflect.Value, n node) {
	if v = deref(v); !v.IsValid() {
		return
	}
	var strays []node
	for child, part := range n.parts(v, false) {
		if s.visit(part, child); !part.IsValid() && child.kind != 'n' {
			strays = append(strays, child)
		}
	}
	if n.kind != '{' || v.Kind() != reflect.Struct {
		return
	}

	places := fieldsOf(v.Type())
	if ReadsItself(v.Type()) && len(strays) > 0 {
		written := writtenFields(v)
		strays = slices.DeleteFunc(strays, func(stray node) bool { return written.has(stray.name) || s.isRead(v, n, stray) })
		if len(strays) == 0 {
			return
		}
		for _, member := range written.children {
			places = append(slices.Clip(places), field{name: member.name})
		}
	}
	if len(strays) > 0 {
		s.unknown = strays[0].name
	}
	for _, place := range places {
		if !n.has(place.name) && (len(strays) > 0 || (!place.optional && !ReadsItself(v.Type()))) {
			s.unfilled = place.name
		}
	}
}

func (n node) has(name string) bool {
	return slices.ContainsFunc(n.children, func(child node) bool { return strings.EqualFold(child.name, name) })
}

// writtenFields is the object that v would be stored as now.
func writtenFields(v reflect.Value) node {
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	if text, err := json.Marshal(pointer.Interface()); err == nil {
		return parse(text, 0)
	}
	return node{}
}

// isRead reports whether v's own UnmarshalJSON takes notice of a member of object, as
// one does that knows a field's former name.
func (s *renameSearch) isRead(v reflect.Value, object, member node) bool {
	renamed := slices.Concat(s.text[object.start:member.nameAt], []byte(`"\u0000`), s.text[member.nameAt+1:object.end])
	without := reflect.New(v.Type())
	return json.Unmarshal(renamed, without.Interface()) != nil || !reflect.DeepEqual(without.Elem().Interface(), v.Interface())
}
