package canonjson

import (
	"bytes"
	"cmp"
	"slices"
)

// An object locates a JSON object in rewriter.flat.
type object struct {
	start, end             int32 // just inside its braces
	firstMember, endMember int32 // its sorted members in rewriter.members
	next                   int32 // the first of rewriter.objects that is not inside it
}

// A member locates `"key":value` in rewriter.flat.
type member struct {
	start, keyEnd, end int32
	firstObject        int32 // the first of rewriter.objects that starts after start
}

func (r *rewriter) readObject(depth int) error {
	r.accept('{')
	if r.accept('}') {
		return nil
	}
	index, firstOpen := len(r.objects), len(r.open)
	r.objects = append(r.objects, object{start: r.offset()})
	for {
		if err := r.readMember(depth); err != nil {
			return err
		}
		if r.accept('}') {
			break
		}
		if !r.accept(',') {
			return ErrSyntax
		}
	}
	members := r.open[firstOpen:]
	r.open = r.open[:firstOpen]
	if len(r.objects) == index+1 && slices.IsSortedFunc(members, r.compare) {
		r.objects = r.objects[:index]
		return nil
	}
	slices.SortFunc(members, r.compare)
	o := &r.objects[index]
	o.end, o.next = r.offset()-1, int32(len(r.objects))
	o.firstMember = int32(len(r.members))
	r.members = append(r.members, members...)
	o.endMember = int32(len(r.members))
	return nil
}

func (r *rewriter) readMember(depth int) error {
	m := member{start: r.offset(), firstObject: int32(len(r.objects))}
	if r.peek() != '"' {
		return ErrSyntax
	}
	if err := r.readString(); err != nil {
		return err
	}
	m.keyEnd = r.offset() - 1
	if !r.accept(':') {
		return ErrSyntax
	}
	if err := r.readValue(depth); err != nil {
		return err
	}
	m.end = r.offset()
	r.open = append(r.open, m)
	return nil
}

func (r *rewriter) compare(a, b member) int {
	if order := bytes.Compare(r.flat[a.start:a.keyEnd], r.flat[b.start:b.keyEnd]); order != 0 {
		return order
	}
	return cmp.Compare(a.start, b.start)
}

// appendSorted is the second pass. It appends flat[start:end], whose objects begin at objects[next].
func (r *rewriter) appendSorted(dst []byte, start, end, next int32) []byte {
	for int(next) < len(r.objects) && r.objects[next].start < end {
		o := r.objects[next]
		dst = append(dst, r.flat[start:o.start]...)
		for i, m := range r.members[o.firstMember:o.endMember] {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = r.appendSorted(dst, m.start, m.end, m.firstObject)
		}
		start, next = o.end, o.next
	}
	return append(dst, r.flat[start:end]...)
}
