package jsonfit

import (
	"cmp"
	"errors"
	"reflect"
	"unicode/utf8"
)

var errNotText = errors.New("it holds a string that is not UTF-8, which JSON would change; use []byte")

// Value returns an error if JSON would write less than all of value. It must
// have been marshalled without error first, which rules out cycles.
func Value(value any) error {
	return visitValue(reflect.ValueOf(&value).Elem())
}

func visitValue(v reflect.Value) error {
	if v.Kind() == reflect.Interface && !v.IsNil() {
		v = v.Elem()
		if err := cmp.Or(checkUnaddressable(v.Type()), check{t: v.Type()}.cached()); err != nil {
			return err
		}
	}
	if EncodesItself(v.Type()) {
		return nil
	}

	switch v.Kind() {
	case reflect.String:
		if !utf8.ValidString(v.String()) {
			return errNotText
		}
	case reflect.Pointer:
		if !v.IsNil() {
			return visitValue(v.Elem())
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if skipped(field) {
				continue
			}
			if err := visitValue(value); err != nil {
				return err
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		if v.Kind() != reflect.Map && v.Type().Elem().Kind() == reflect.Uint8 {
			return nil
		}
		for key, element := range v.Seq2() {
			if err := errors.Join(visitValue(key), visitValue(element)); err != nil {
				return err
			}
		}
	}
	return nil
}
