// Package input hashes the values that tie a key to its request. The hashes are
// stored, so the same values must match them in every release.
package input

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/canonjson"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/jsonfit"
)

// A Hash is zero for a call that was given no input.
type Hash [16]byte

// An Input is the hash of a call's values.
type Input struct {
	Hash    Hash
	format1 Hash // what the first releases stored for them, which went more by spelling
}

// Matches reports whether a stored hash is of the same values.
func (in Input) Matches(stored Hash) bool { return stored == in.Hash || stored == in.format1 }

// With returns the input of in followed by values. Its hash is the first 16 bytes of the
// SHA-256 of in's hash and then, for each value, a tag, its text and the text's length.
func (in Input) With(ctx context.Context, values ...any) (Input, error) {
	text, text1 := append(make([]byte, 0, 256), in.Hash[:]...), append(make([]byte, 0, 256), in.format1[:]...)
	for i, value := range values {
		start, start1 := len(text), len(text1)
		var err error
		if text, text1, err = appendValue(ctx, text, text1, value); err != nil {
			return Input{}, errs.Invalid("value %d of WithInput cannot be compared: %w", i+1, err)
		}
		text = binary.BigEndian.AppendUint64(text, uint64(len(text)-start))
		text1 = binary.BigEndian.AppendUint64(text1, uint64(len(text1)-start1))
	}
	in.Hash = hash(text)
	if in.format1 = in.Hash; !bytes.Equal(text, text1) {
		in.format1 = hash(text1)
	}
	return in, nil
}

func hash(text []byte) Hash {
	sum := sha256.Sum256(text)
	return Hash(sum[:len(Hash{})])
}

type formerKey struct{}

type former struct{ now, then []byte }

// WithFormer returns a context in which the value now also matches the hashes that the
// first releases stored for then. It is for a request's fingerprint, which has changed.
func WithFormer(ctx context.Context, now, then []byte) context.Context {
	return context.WithValue(ctx, formerKey{}, former{now, then})
}

// appendValue writes what a value means, not how it is typed, so that a wider integer or
// a reordered struct in a newer build is still the same input. text1 is format 1's text.
func appendValue(ctx context.Context, text, text1 []byte, value any) (_, _ []byte, err error) {
	v, start := reflect.ValueOf(value), len(text)
	if v.Kind() == reflect.Pointer && !v.IsNil() {
		v = v.Elem()
	}
	switch {
	case v.Kind() == reflect.String:
		text = append(append(text, 's'), v.String()...)
	case v.CanInt():
		text = strconv.AppendInt(append(text, 'n'), v.Int(), 10)
	case v.CanUint():
		text = strconv.AppendUint(append(text, 'n'), v.Uint(), 10)
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 && !jsonfit.EncodesItself(v.Type()):
		text = append(append(text, 's'), v.Bytes()...)
		if f, ok := ctx.Value(formerKey{}).(former); ok && bytes.Equal(f.now, v.Bytes()) {
			return text, append(append(text1, 's'), f.then...), nil
		}
	default:
		return appendJSON(text, text1, v)
	}
	return text, append(text1, text[start:]...), nil
}

func appendJSON(text, text1 []byte, v reflect.Value) (_, _ []byte, err error) {
	var value any
	switch {
	case !v.IsValid():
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
		return nil, nil, fmt.Errorf("%v: %w", v.Type(), err)
	}
	if err := jsonfit.Value(value); err != nil {
		return nil, nil, err
	}
	if text1, err = canonjson.Append(append(text1, 'j'), encoded); err != nil {
		return nil, nil, err
	}
	text, err = canonjson.Append(append(text, 'j'), jsonfit.Meaning(value, encoded))
	return text, text1, err
}
