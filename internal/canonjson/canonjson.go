// Package canonjson rewrites JSON text so that documents with one meaning have one spelling.
//
// Hashes of the output are stored, so the rules below can never change:
//
//   - There is no space between tokens.
//   - An object's members are sorted by the bytes of their rewritten keys. Members with one key are all kept, in
//     the order given, because parsers disagree on which of them counts.
//   - A string escapes only the quote, the backslash, control characters and lone surrogates. Bytes that are not
//     UTF-8 stay as they are: replacing them with U+FFFD would make different strings equal.
//   - A number is its significant digits and a power of ten, so 10.50 and 1.05E1 are both 105e-1, and -0 is 0.
//     One whose exponent has more than 15 digits stays as written.
//
// RFC 8785 is not used because it rounds numbers to float64, where two 19-digit account numbers are equal.
package canonjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
)

// MaxDepth is how many arrays and objects may lie inside one another.
const MaxDepth = 1000

// maxSize keeps offsets within an int32, although the output can be longer than the input.
const maxSize = 1 << 30

var (
	// ErrSyntax means that the text is not exactly one JSON value.
	ErrSyntax = errors.New("the text is not JSON")
	// ErrTooDeep means that the text nests deeper than MaxDepth.
	ErrTooDeep = fmt.Errorf("the JSON is nested more than %d levels deep", MaxDepth)

	errTooLarge = errors.New("the JSON is larger than 1 GiB")
)

// flushAt is how much output is gathered before it is written.
const flushAt = 16 << 10

// Append appends the canonical form of the JSON text src to dst. After an error it returns dst at its old length.
// The spare capacity of dst must not overlap src.
func Append(dst, src []byte) ([]byte, error) {
	buffer := bytes.NewBuffer(dst)
	if err := Write(buffer, src); err != nil {
		return dst, err
	}
	return buffer.Bytes(), nil
}

// Write writes the canonical form of src to w, which must not fail, as a hash does not. After an error w may have
// been given part of it. Memory grows only with the members of the objects that are open at one time.
func Write(w io.Writer, src []byte) error {
	if len(src) > maxSize {
		return errTooLarge
	}
	kept := buffers.Get().(*[2][]byte)
	r := rewriter{src: src, w: w, out: kept[0], unsorted: kept[1], tooLargeAt: -smallObject}
	err := r.readValue(0)
	if r.peek(); err == nil && r.pos < len(src) {
		err = ErrSyntax
	}
	r.flush()
	kept[0], kept[1] = r.out, r.unsorted
	buffers.Put(kept)
	return err
}

// buffers has pairs for a rewriter's out and unsorted, which never grow far past flushAt.
var buffers = sync.Pool{New: func() any { return new([2][]byte) }}

// A rewriter reads the values of src in the order in which they are written out.
type rewriter struct {
	src []byte
	pos int // of the next unread byte in src

	w   io.Writer
	out []byte // not yet written to w

	members []int32         // where the keys of the open objects start
	ends    map[int32]int32 // of arrays and objects that were costly to skip, by their starts

	inSmall    bool   // out may not be flushed, since its members have yet to be sorted
	unsorted   []byte // their copy, meanwhile
	tooLargeAt int    // the start of the last object that was not small
}

func (r *rewriter) flush() {
	_, _ = r.w.Write(r.out)
	r.out = r.out[:0]
}

// emit adds text to the output, without copying it if it is long.
func (r *rewriter) emit(text []byte) {
	if len(r.out)+len(text) <= flushAt || r.inSmall {
		r.out = append(r.out, text...)
		return
	}
	r.flush()
	_, _ = r.w.Write(text)
}

func (r *rewriter) readValue(depth int) error {
	if len(r.out) > flushAt && !r.inSmall {
		r.flush()
	}
	switch c := r.peek(); c {
	case '{', '[':
		if depth == MaxDepth {
			return ErrTooDeep
		}
		if c == '{' {
			return r.readObject(depth + 1)
		}
		return r.readArray(depth + 1)
	case '"':
		return r.readString()
	case 't':
		return r.readLiteral("true")
	case 'f':
		return r.readLiteral("false")
	case 'n':
		return r.readLiteral("null")
	default:
		return r.readNumber()
	}
}

func (r *rewriter) readArray(depth int) error {
	r.accept('[')
	if r.accept(']') {
		return nil
	}
	for {
		if err := r.readValue(depth); err != nil {
			return err
		}
		if r.accept(']') {
			return nil
		}
		if !r.accept(',') {
			return ErrSyntax
		}
	}
}

func (r *rewriter) readLiteral(word string) error {
	end := r.pos + len(word)
	if end > len(r.src) || string(r.src[r.pos:end]) != word {
		return ErrSyntax
	}
	r.pos = end
	r.out = append(r.out, word...)
	return nil
}

// peek skips space and returns the next byte, or 0 at the end.
func (r *rewriter) peek() byte {
	for ; r.pos < len(r.src); r.pos++ {
		if c := r.src[r.pos]; c > ' ' || (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
			return c
		}
	}
	return 0
}

// accept copies the punctuation mark c if it comes next.
func (r *rewriter) accept(c byte) bool {
	if r.peek() != c {
		return false
	}
	r.pos++
	r.out = append(r.out, c)
	return true
}
