package call

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/canonjson"
	"github.com/onceward/onceward/internal/jsonfit"
)

// Input is the hash of a call's input, or zero if none was given. It is stored,
// so the same values must give the same hash in every release.
type Input [16]byte

// With returns the hash of in followed by values: the first 16 bytes of the
// SHA-256 of in and then, for each value, a tag, its text and the text's length.
func (in Input) With(values ...any) (Input, error) {
	text := append(make([]byte, 0, 256), in[:]...)
	for i, value := range values {
		start := len(text)
		var err error
		if text, err = appendValue(text, value); err != nil {
			return Input{}, Invalid("value %d of WithInput cannot be compared: %w", i+1, err)
		}
		text = binary.BigEndian.AppendUint64(text, uint64(len(text)-start))
	}
	sum := sha256.Sum256(text)
	return Input(sum[:len(in)]), nil
}

// appendValue writes what a value means, not how it is typed, so that a wider
// integer or a reordered struct in a newer build is still the same input.
func appendValue(text []byte, value any) ([]byte, error) {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer && !v.IsNil() {
		v = v.Elem()
	}
	switch {
	case v.Kind() == reflect.String:
		return append(append(text, 's'), v.String()...), nil
	case v.CanInt():
		return strconv.AppendInt(append(text, 'n'), v.Int(), 10), nil
	case v.CanUint():
		return strconv.AppendUint(append(text, 'n'), v.Uint(), 10), nil
	case !v.IsValid():
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 && !jsonfit.EncodesItself(v.Type()):
		return append(append(text, 's'), v.Bytes()...), nil
	case v.Type() == reflect.TypeFor[time.Time]():
		instant, _ := reflect.TypeAssert[time.Time](v)
		value = instant.UTC()
	default:
		// Through a pointer, so that methods with pointer receivers are used.
		pointer := reflect.New(v.Type())
		pointer.Elem().Set(v)
		value = pointer.Interface()
	}

	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", v.Type(), err)
	}
	if err := jsonfit.Value(value); err != nil {
		return nil, err
	}
	return canonjson.Append(append(text, 'j'), encoded)
}
