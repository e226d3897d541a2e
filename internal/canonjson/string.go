package canonjson

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The characters that have a two-byte escape, and the letter of each.
const (
	shortEscaped = "\"\\\b\f\n\r\t"
	shortLetters = `"\bfnrt`
)

func (r *rewriter) readString() error {
	start := r.pos
	r.pos++
	for {
		r.pos = nextSpecial(r.src, r.pos)
		if r.pos == len(r.src) || r.src[r.pos] < ' ' {
			return ErrSyntax
		}
		if r.src[r.pos] == '"' {
			r.pos++
			r.emit(r.src[start:r.pos])
			return nil
		}
		char, size := unescape(r.src[r.pos:])
		if size == 0 {
			return ErrSyntax
		}
		r.emit(r.src[start:r.pos])
		r.out = appendChar(r.out, char)
		r.pos += size
		start = r.pos
	}
}

// closingQuote returns where the string that opens at start closes, or a place past the end.
func closingQuote(s []byte, start int) int {
	at := nextSpecial(s, start+1)
	for at < len(s) && s[at] != '"' {
		if s[at] == '\\' {
			at++
		}
		at = nextSpecial(s, at+1)
	}
	return at
}

// nextSpecial returns where the first quote, backslash or control character from n on is. It looks at eight bytes at a time.
func nextSpecial(s []byte, n int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(s); n += 8 {
		// An ASCII byte gains its high bit by wrapping below zero. A borrow can only mark bytes after the first.
		w := binary.LittleEndian.Uint64(s[n : n+8])
		special := ((w - ones*' ') | ((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones)) &^ w & highs
		if special != 0 {
			return n + bits.TrailingZeros64(special)>>3
		}
	}
	for n < len(s) && s[n] >= ' ' && s[n] != '"' && s[n] != '\\' {
		n++
	}
	return n
}

// unescape decodes the escape at the start of s, which may be a lone surrogate. A malformed one has size 0.
func unescape(s []byte) (char rune, size int) {
	if len(s) < 2 {
		return 0, 0
	}
	if s[1] == '/' {
		return '/', 2
	}
	if i := strings.IndexByte(shortLetters, s[1]); i >= 0 {
		return rune(shortEscaped[i]), 2
	}
	first, ok := codeUnit(s)
	if !ok {
		return 0, 0
	}
	if utf16.IsSurrogate(first) {
		second, _ := codeUnit(s[6:])
		if pair := utf16.DecodeRune(first, second); pair != utf8.RuneError {
			return pair, 12
		}
	}
	return first, 6
}

// codeUnit decodes the \uXXXX at the start of s.
func codeUnit(s []byte) (rune, bool) {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return 0, false
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], s[2:6]); err != nil {
		return 0, false
	}
	return rune(binary.BigEndian.Uint16(unit[:])), true
}

func appendChar(dst []byte, char rune) []byte {
	if char >= ' ' && char != '"' && char != '\\' && !utf16.IsSurrogate(char) {
		return utf8.AppendRune(dst, char)
	}
	if i := strings.IndexRune(shortEscaped, char); i >= 0 {
		return append(dst, '\\', shortLetters[i])
	}
	return hex.AppendEncode(append(dst, `\u`...), []byte{byte(char >> 8), byte(char)})
}
