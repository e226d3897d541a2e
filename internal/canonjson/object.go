package canonjson

import (
	"cmp"
	"slices"
)

// worthNoting is how many bytes of an array or object may be skipped anew for each
// object around it. Past that its end is noted, which keeps deep nesting linear.
const worthNoting = 256

// readObject reads an object. Of a large one it finds where the members start, sorts them, and then reads each.
func (r *rewriter) readObject(depth int) error {
	if r.inSmall {
		return r.readSmallObject(depth)
	} else if r.trySmallObject(depth) {
		return nil
	}
	r.accept('{')
	if r.accept('}') {
		return nil
	}
	first := len(r.members)
	for more := true; more; r.pos++ {
		if r.peek() != '"' {
			return ErrSyntax
		}
		r.members = append(r.members, int32(r.pos))
		if _, err := r.skipItem(depth); err != nil {
			return err
		}
		more = r.src[r.pos] == ','
	}
	end, last := r.pos, len(r.members)
	if r.src[end-1] != '}' {
		return ErrSyntax
	}

	slices.SortFunc(r.members[first:], func(a, b int32) int { return compareKeys(r.src, a, b) })
	for i := first; i < last; i++ {
		if i > first {
			r.out = append(r.out, ',')
		}
		r.pos = int(r.members[i])
		if err := r.readMember(depth); err != nil {
			return err
		}
	}
	r.pos, r.members, r.out = end, r.members[:first], append(r.out, '}')
	return nil
}

func (r *rewriter) readMember(depth int) error {
	if r.peek() != '"' {
		return ErrSyntax
	}
	if err := r.readString(); err != nil {
		return err
	}
	if !r.accept(':') {
		return ErrSyntax
	}
	if err := r.readValue(depth); err != nil {
		return err
	}
	if next := r.peek(); next != ',' && next != '}' {
		return ErrSyntax
	}
	return nil
}

// skipItem moves to the comma or bracket that ends a member or an element, without checking
// what it passes. It returns how many of those bytes lie in containers whose ends are noted.
func (r *rewriter) skipItem(depth int) (noted int, _ error) {
	for src, at := r.src, r.pos; at < len(src); at++ {
		switch src[at] {
		case ',', '}', ']':
			r.pos = at
			return noted, nil
		case '"':
			at = closingQuote(src, at)
		case '{', '[':
			r.pos = at
			inside, err := r.skipContainer(depth)
			if noted, at = noted+inside, r.pos; err != nil {
				return 0, err
			}
		}
	}
	return 0, ErrSyntax
}

// skipContainer moves from an opening bracket to the closing one.
func (r *rewriter) skipContainer(depth int) (noted int, _ error) {
	start := r.pos
	if end, ok := r.ends[int32(start)]; ok {
		r.pos = int(end)
		return r.pos - start, nil
	}
	if depth == MaxDepth {
		return 0, ErrTooDeep
	}
	for more := true; more; more = r.src[r.pos] == ',' {
		r.pos++
		inside, err := r.skipItem(depth + 1)
		if noted += inside; err != nil {
			return 0, err
		}
	}
	if r.pos-start-noted < worthNoting {
		return noted, nil
	}
	if r.ends == nil {
		r.ends = make(map[int32]int32)
	}
	r.ends[int32(start)] = int32(r.pos)
	return r.pos - start, nil
}

// compareKeys orders the keys that start at a and b by their rewritten bytes, and equal ones as they came.
func compareKeys(text []byte, a, b int32) int {
	first, second := text[a+1:], text[b+1:]
	for i := 0; first[i] != '\\' && second[i] != '\\' && first[i] != '"' && second[i] != '"'; i++ {
		if first[i] != second[i] {
			return int(first[i]) - int(second[i])
		}
	}
	x, y := keyReader{rest: first}, keyReader{rest: second}
	for {
		if c, d := x.next(), y.next(); c != d {
			return c - d
		} else if c < 0 {
			return cmp.Compare(a, b)
		}
	}
}

// A keyReader rewrites a key a byte at a time, so that a comparison costs no more than the prefix that two share.
type keyReader struct {
	rest     []byte
	char     [6]byte // an escape, rewritten
	at, size int     // in char
}

// next returns -1 at the end.
func (k *keyReader) next() int {
	if k.at == k.size {
		c := k.rest[0]
		if c == '"' {
			return -1
		}
		if c != '\\' {
			k.rest = k.rest[1:]
			return int(c)
		}
		char, size := unescape(k.rest)
		if size == 0 {
			return -1 // reading the member will refuse it
		}
		k.rest, k.at, k.size = k.rest[size:], 0, len(appendChar(k.char[:0], char))
	}
	k.at++
	return int(k.char[k.at-1])
}
