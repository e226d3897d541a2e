package canonjson

import "slices"

// smallObject is the most bytes of an object that is rewritten in one pass, with its members then
// sorted in the output. That is a third faster, but for a large one it would need a copy of it all.
const smallObject = 2 << 10

// A span is where a member is in the output.
type span struct{ start, end int32 }

// trySmallObject reads the object at r.pos if it is small and well formed, and else leaves everything as it was.
func (r *rewriter) trySmallObject(depth int) bool {
	// Without this, each of a thousand nested objects would have the same bytes read again.
	if r.pos > r.tooLargeAt && r.pos < r.tooLargeAt+smallObject {
		return false
	}
	src, pos, written := r.src, r.pos, len(r.out)
	r.src, r.inSmall = src[:min(len(src), pos+smallObject)], true
	err := r.readSmallObject(depth)
	if r.src, r.inSmall = src, false; err != nil {
		r.pos, r.out, r.tooLargeAt = pos, r.out[:written], pos
	}
	return err == nil
}

func (r *rewriter) readSmallObject(depth int) error {
	r.accept('{')
	if r.accept('}') {
		return nil
	}
	members, first := make([]span, 0, 16), len(r.out)
	for more := true; more; more = r.accept(',') {
		start := len(r.out)
		if err := r.readMember(depth); err != nil {
			return err
		}
		members = append(members, span{int32(start), int32(len(r.out))})
	}
	slices.SortFunc(members, func(a, b span) int { return compareKeys(r.out, a.start, b.start) })
	r.unsorted, r.out = append(r.unsorted[:0], r.out[first:]...), r.out[:first]
	for _, member := range members {
		r.out = append(append(r.out, r.unsorted[int(member.start)-first:int(member.end)-first]...), ',')
	}
	if r.out = r.out[:len(r.out)-1]; !r.accept('}') {
		return ErrSyntax
	}
	return nil
}
