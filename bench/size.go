package main

import "github.com/onceward/onceward/internal/testkit/rig"

func (s *session) recordSize() {
	const records = 100_000
	t := newTable("Bytes in Redis a record",
		"The growth of used_memory over 100,000 records, beside a plain SET of the same key and result with an expiry.",
		"Row", "Onceward", "Plain SET", "Ratio", "Target")
	for _, r := range []struct {
		name    string
		sides   func(*site) (ours, plain side)
		ceiling float64
	}{
		{"Bytes of a Do record, 100 B result", func(s *site) (side, side) { return s.do(small), s.doByHand(small) }, 1.5},
		{"Bytes of a First mark", func(s *site) (side, side) { return s.first(), s.setNX() }, 0},
	} {
		s.try(r.name, func(l *lab) {
			size := func(s side) float64 {
				s.fill(1000) // so that connections and scripts are there before
				l.reset()
				before := l.dataBytes()
				s.fill(records)
				return (l.dataBytes() - before) / records
			}
			ours, plain := r.sides(l.redis(rig.Single))
			got, least := size(ours), size(plain)
			t.add(r.name, number(got), number(least), number(got/least), ceiling(got/least, r.ceiling))
		})
	}
}

// dataBytes is the servers' memory without their clients' buffers and SLOWLOG.
func (l *lab) dataBytes() float64 {
	l.longestCommand()
	return l.info("used_memory") - l.info("mem_clients_normal")
}
