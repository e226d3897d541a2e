package jsonfit

import (
	"bytes"
	"encoding"
	"encoding/json"
	"iter"
	"reflect"
	"strconv"
	"strings"
)

// A node is one value in a JSON text.
type node struct {
	start, end int    // in the text, with the white space around it
	kind       byte   // its first character
	name       string // as a member of an object
	nameAt     int    // where that name starts in the text
	children   []node
}

// parse returns the tree of a text that is known to be valid JSON.
func parse(text []byte, start int) node {
	at := skipSpace(text, start)
	n := node{start: start, kind: text[at]}
	switch n.kind {
	case '{', '[':
		if first := skipSpace(text, at+1); text[first] == '}' || text[first] == ']' {
			at = first
		}
		for text[at] != '}' && text[at] != ']' {
			child := parseChild(text, at+1, n.kind == '{')
			n.children, at = append(n.children, child), child.end
		}
		at++
	case '"':
		at = stringEnd(text, at)
	default:
		for at < len(text) && !strings.ContainsRune(",]} \t\r\n", rune(text[at])) {
			at++
		}
	}
	n.end = skipSpace(text, at)
	return n
}

func parseChild(text []byte, start int, named bool) node {
	if !named {
		return parse(text, start)
	}
	start = skipSpace(text, start)
	end := stringEnd(text, start)
	child := parse(text, skipSpace(text, end)+len(":"))
	if child.name, child.nameAt = string(text[start+1:end-1]), start; strings.Contains(child.name, `\`) {
		_ = json.Unmarshal(text[start:end], &child.name) // it is valid
	}
	return child
}

func skipSpace(text []byte, at int) int {
	return len(text) - len(bytes.TrimLeft(text[at:], " \t\r\n"))
}

func stringEnd(text []byte, at int) int {
	for at++; text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
	}
	return at + 1
}

// deref follows pointers and interfaces as far as they lead.
func deref(v reflect.Value) reflect.Value {
	for (v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface) && !v.IsNil() {
		v = v.Elem()
	}
	return v
}

// parts yields each child of n with the field, element or entry of v that it stands
// for, or with the zero Value if v has none. With store, changes to an entry are kept.
func (n node) parts(v reflect.Value, store bool) iter.Seq2[node, reflect.Value] {
	return func(yield func(node, reflect.Value) bool) {
		var keys map[string]reflect.Value
		if v.Kind() == reflect.Map {
			keys = keysByName(v)
		}
		for i, child := range n.children {
			var part reflect.Value
			key, isEntry := keys[child.name]
			switch {
			case isEntry:
				part = reflect.New(v.Type().Elem()).Elem() // a map's own entries cannot be changed
				part.Set(v.MapIndex(key))
			case n.kind == '[' && (v.Kind() == reflect.Slice || v.Kind() == reflect.Array) && i < v.Len():
				part = v.Index(i)
			case n.kind == '{' && v.Kind() == reflect.Struct:
				if f := findField(v.Type(), child.name); f != nil {
					part, _ = v.FieldByIndexErr(f.index) // it fails behind a nil pointer
				}
			}
			if !yield(child, part) {
				return
			}
			if isEntry && store {
				v.SetMapIndex(key, part)
			}
		}
	}
}

// keysByName has the keys of a map under the names that JSON gives them.
func keysByName(m reflect.Value) map[string]reflect.Value {
	keys := make(map[string]reflect.Value, m.Len())
	for _, key := range m.MapKeys() {
		var name []byte
		switch marshaler, marshals := reflect.TypeAssert[encoding.TextMarshaler](key); {
		case key.Kind() == reflect.String:
			name = []byte(key.String())
		case marshals && (key.Kind() != reflect.Pointer || !key.IsNil()):
			name, _ = marshaler.MarshalText() // it has worked before
		case key.CanInt():
			name = strconv.AppendInt(nil, key.Int(), 10)
		case key.CanUint():
			name = strconv.AppendUint(nil, key.Uint(), 10)
		}
		keys[string(name)] = key
	}
	return keys
}
