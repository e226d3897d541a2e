// Package result is the stored form of what a finished run came to.
//
// An outcome is one of:
//
//	"v" and the value, as its codec wrote it
//	"f", the code's length as a uvarint, the code, and the message of a final error
//	"l" and the reason why the value could not be kept
//	"s" and one of these, sealed
package result

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"runtime"

	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/jsonfit"
)

// MaxSize is the most bytes in an encoded value.
const MaxSize = 4 << 20

const (
	kindValue = 'v'
	kindFinal = 'f'
	kindLost  = 'l'
)

// Final has the fields of onceward.FinalError.
type Final struct{ Code, Message string }

// Codec is onceward.Codec.
type Codec[T any] interface {
	Marshal(T) ([]byte, error)
	Unmarshal([]byte) (T, error)
}

// CodecFor returns the codec given by WithCodec, or JSON if there is none and a
// T can come back from it.
func CodecFor[T any](given any) (Codec[T], error) {
	t := reflect.TypeFor[T]()
	if given == nil {
		if err := jsonfit.Type(t); err != nil {
			return nil, errs.Invalid("a replayed %v could differ from the first: %w; change the type, or use WithCodec", t, err)
		}
		return jsonCodec[T]{}, nil
	}
	codec, ok := given.(Codec[T])
	if !ok {
		return nil, errs.Invalid("WithCodec was given a %T, which is no codec for %v", given, t)
	}
	return codec, nil
}

// An Outcome is a stored outcome in two parts, so that a large value need not
// be copied to put one byte in front of it.
type Outcome struct {
	Kind byte
	Body []byte
}

// String is the stored form.
func (o Outcome) String() string { return string(o.Kind) + string(o.Body) }

// Value encodes a value. If it cannot be kept, the error says why, and the
// outcome is the one that replays as ErrLost.
func Value[T any](codec Codec[T], value T) (Outcome, error) {
	body, err := codec.Marshal(value)
	if err != nil {
		return Lost("it could not be encoded"), fmt.Errorf("the result cannot be encoded: %w", err)
	}
	if len(body) > MaxSize {
		reason := fmt.Sprintf("it has %d bytes, and the limit is %d", len(body), MaxSize)
		return Lost(reason), errors.New("the result is too large: " + reason)
	}
	return Outcome{kindValue, body}, nil
}

// Outcome encodes a final error.
func (err *Final) Outcome() Outcome {
	if len(err.Code)+len(err.Message) > MaxSize {
		return Lost("its final error is too large")
	}
	body := binary.AppendUvarint(nil, uint64(len(err.Code)))
	return Outcome{kindFinal, append(append(body, err.Code...), err.Message...)}
}

// Lost encodes the lack of a result.
func Lost(reason string) Outcome { return Outcome{kindLost, []byte(reason)} }

// Split returns what a stored outcome is: an encoded value, a final error, or lost.
func Split(stored string) (encoded []byte, final *Final, lost error) {
	text, final, lost := split(stored)
	if final != nil || lost != nil {
		return nil, final, lost
	}
	return []byte(text), nil, nil
}

func split(stored string) (encoded string, final *Final, lost error) {
	if stored != "" {
		switch body := stored[1:]; stored[0] {
		case kindValue:
			return body, nil, nil
		case kindLost:
			return "", nil, fmt.Errorf("%w: %s", errs.ErrResultLost, body)
		case kindSealed:
			return "", nil, fmt.Errorf("%w: it is sealed, and none of Config.EncryptionKeys opens it", errs.ErrResultLost)
		case kindFinal:
			size, n := binary.Uvarint([]byte(body))
			if n > 0 && size <= uint64(len(body[n:])) {
				return "", &Final{Code: body[n:][:size], Message: body[n:][size:]}, nil
			}
		}
	}
	return "", nil, fmt.Errorf("%w: it is stored in a form that this release does not know", errs.ErrResultLost)
}

// Thousands of callers can be handed one large result at the same moment. They take
// turns to decode it, or every other goroutine would wait behind all of them.
const slowToDecode = 128 << 10

var decoding = semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))

// Replay is Split, with the value decoded.
func Replay[T any](codec Codec[T], stored string) (zero T, final *Final, lost error) {
	encoded, final, lost := split(stored)
	if final != nil || lost != nil {
		return zero, final, lost
	}
	value, err := decode(codec, encoded)
	if err != nil {
		return zero, nil, fmt.Errorf("%w: it cannot be read as a %v: %w", errs.ErrResultLost, reflect.TypeFor[T](), err)
	}
	return value, nil, nil
}

func decode[T any](codec Codec[T], encoded string) (T, error) {
	asJSON, isJSON := codec.(jsonCodec[T])
	if !isJSON {
		return codec.Unmarshal([]byte(encoded))
	}
	if len(encoded) > slowToDecode {
		_ = decoding.Acquire(context.Background(), 1) // it cannot fail
		defer decoding.Release(1)
	}
	return asJSON.decode(encoded)
}

// Erased is what is left of an outcome that has been erased.
var Erased = Lost("it has been erased")
