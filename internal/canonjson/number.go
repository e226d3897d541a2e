package canonjson

import (
	"bytes"
	"strconv"
)

// maxExponentDigits keeps the arithmetic on exponents within an int64.
const maxExponentDigits = 15

func (r *rewriter) readNumber() error {
	start := r.pos
	negative := r.skip('-')
	whole := r.digits()
	if len(whole) == 0 || (len(whole) > 1 && whole[0] == '0') {
		return ErrSyntax
	}
	var fraction []byte
	if r.skip('.') {
		if fraction = r.digits(); len(fraction) == 0 {
			return ErrSyntax
		}
	}
	var exponent int64
	if r.skip('e') || r.skip('E') {
		down := !r.skip('+') && r.skip('-')
		digits := r.digits()
		if len(digits) == 0 {
			return ErrSyntax
		}
		if digits = bytes.TrimLeft(digits, "0"); len(digits) > maxExponentDigits {
			r.emit(r.src[start:r.pos])
			return nil
		}
		for _, d := range digits {
			exponent = exponent*10 + int64(d-'0')
		}
		if down {
			exponent = -exponent
		}
	}
	r.writeNumber(negative, whole, fraction, exponent)
	return nil
}

// writeNumber writes whole.fraction times ten to the exponent, without leading or trailing zeros.
func (r *rewriter) writeNumber(negative bool, whole, fraction []byte, exponent int64) {
	fraction = bytes.TrimRight(fraction, "0")
	exponent -= int64(len(fraction))
	switch {
	case whole[0] == '0' && len(fraction) == 0:
		r.out = append(r.out, '0')
		return
	case whole[0] == '0':
		whole, fraction = nil, bytes.TrimLeft(fraction, "0")
	case len(fraction) == 0:
		significant := bytes.TrimRight(whole, "0")
		exponent += int64(len(whole) - len(significant))
		whole = significant
	}
	if negative {
		r.out = append(r.out, '-')
	}
	r.emit(whole)
	r.emit(fraction)
	if exponent != 0 {
		r.out = strconv.AppendInt(append(r.out, 'e'), exponent, 10)
	}
}

// skip passes over c if it is the very next byte.
func (r *rewriter) skip(c byte) bool {
	if r.pos == len(r.src) || r.src[r.pos] != c {
		return false
	}
	r.pos++
	return true
}

func (r *rewriter) digits() []byte {
	rest := r.src[r.pos:]
	n := 0
	for n < len(rest) && rest[n]-'0' <= 9 {
		n++
	}
	r.pos += n
	return rest[:n]
}
