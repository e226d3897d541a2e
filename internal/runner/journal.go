package runner

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/attemptid"
	"github.com/onceward/onceward/lua"
)

// Each server has a journal, so that runs in doubt can be found without a scan. It is a sorted set. A batch
// that may start runs adds one entry first, and that is removed when they have all ended. What a process
// leaves behind when it dies are the entries of its last moments.
//
// An entry is a list: a random ID, when it was written, and the keys without their prefix. Its score
// is when it expires. Both times are Unix milliseconds.
const (
	removeAfter   = time.Second
	removeAtBytes = 64 << 10

	// An entry lands a moment before its claims do, so a reader leaves a young one alone.
	youngEntry = time.Minute

	// clusterJournals covers those that a Cluster has had before its slots moved.
	clusterJournals = 256
	journalPage     = 200
)

// An Entry is one batch's line in the journal. It stays until each of its operations has released it.
type Entry struct {
	holders atomic.Int32

	// Set by the sender.
	node   *node
	key    string
	member []byte
	add    *redis.IntCmd
}

// Journaled has op's key entered in the journal, for at most keep, before its script runs.
func (op *Op) Journaled(keep time.Duration) *Op {
	op.journalFor = keep
	return op
}

// Entry returns the entry of a journaled operation, or nil.
func (op *Op) Entry() *Entry { return op.entry }

// Unjournaled reports whether op, which has been answered, should have had an entry and has none.
func (op *Op) Unjournaled() bool { return op.entry != nil && op.entry.add.Err() != nil }

// Releasing has entry released once op has been answered, unless op's own could not be written.
func (op *Op) Releasing(entry *Entry) *Op {
	op.releases = entry
	return op
}

// Release gives up one operation's hold on e, which may be nil.
func (e *Entry) Release() {
	if e != nil && e.holders.Add(-1) == 0 && e.node != nil {
		e.node.journal.remove(e)
	}
}

// hold gives op a hold on the entry of the batch that it joins. The sender has one too.
func (b *batch) hold(op *Op) {
	if b.entry == nil {
		b.entry = new(Entry)
		b.entry.holders.Add(1)
	}
	b.entry.holders.Add(1)
	op.entry = b.entry
}

// needsEntry holds for a journaled operation, unless it is only to be read.
func (op *Op) needsEntry() bool { return op.journalFor > 0 && op.route != byRead }

// journalCommands appends those that write b's entry. Their failure does not stop its scripts.
func (n *node) journalCommands(ctx context.Context, commands []redis.Cmder, b *batch) []redis.Cmder {
	if !slices.ContainsFunc(b.ops, (*Op).needsEntry) {
		return commands
	}
	id, names, keep := attemptid.New(), n.runner.config.Keys, time.Duration(0)
	member := lua.AppendItem(make([]byte, 0, 48+len(b.ops[0].key())*len(b.ops)), string(id[:]))
	member = lua.AppendItem(member, strconv.FormatInt(b.departed.UnixMilli(), 10))
	for _, op := range b.ops {
		if op.needsEntry() {
			member, keep = lua.AppendItem(member, op.key()[len(names):]), max(keep, op.journalFor)
		}
	}
	e := b.entry
	e.node, e.key, e.member = n, names.Journal(n.tag()), member
	e.add = redis.NewIntCmd(ctx, "zadd", &e.key, b.departed.Add(keep).UnixMilli(), e.member)
	// Other entries may be kept for longer than this one, and Redis 6.2 cannot just extend.
	return append(commands, e.add, redis.NewIntCmd(ctx, "pexpire", &e.key, max(keep, 400*24*time.Hour).Milliseconds()))
}

// A journal gathers the entries that a node no longer needs, and removes many at a time.
type journal struct {
	node *node

	flushing chan struct{} // full during one, so that the last flush waits for the one before

	mu      sync.Mutex
	members map[string][]any // by key
	bytes   int
	timer   *time.Timer
}

func (j *journal) remove(e *Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.members == nil {
		j.members, j.timer = make(map[string][]any), time.AfterFunc(removeAfter, j.flush)
	}
	j.members[e.key] = append(j.members[e.key], e.member)
	// A small set is a list inside Redis, which each write would have to walk.
	if j.bytes += max(len(e.member), 256); j.bytes >= removeAtBytes && j.timer.Stop() {
		go j.flush()
	}
}

// flush makes one try. What it fails to remove is left to the next reader, or expires.
func (j *journal) flush() {
	j.flushing <- struct{}{}
	defer func() { <-j.flushing }()
	j.mu.Lock()
	members := j.members
	if j.members, j.bytes = nil, 0; members != nil {
		j.timer.Stop()
	}
	j.mu.Unlock()

	for key, members := range members {
		if ctx := j.node.runner.life; ctx.Err() == nil {
			_ = j.node.command(redis.NewIntCmd(ctx, append([]any{"zrem", key}, members...)...),
				redis.NewIntCmd(ctx, "zremrangebyscore", key, "-inf", time.Now().UnixMilli()))
		}
	}
}

func (r *Runner) flushJournals(ctx context.Context) {
	_, _ = detach(ctx, r, func() (bool, error) {
		if r.single != nil {
			r.single.journal.flush()
			return true, nil
		}
		for n := range r.cluster.all {
			n.journal.flush()
		}
		return true, nil
	})
}

// A Line is an entry as it was read.
type Line struct {
	Keys []string

	journal, member string
	written         time.Time
}

// Prune returns the operation that removes l, or nil if l is too young to judge by its keys.
func (l Line) Prune() *Op {
	if time.Since(l.written) < youngEntry {
		return nil
	}
	return NewOp(lua.IndexRemove, l.journal, l.member)
}

// Journal yields the entries of every server's journal, a page at a time.
func (r *Runner) Journal(ctx context.Context) iter.Seq2[[]Line, error] {
	return func(yield func([]Line, error) bool) {
		nodes, err := r.primaries(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		count := 1
		if r.cluster != nil {
			count = clusterJournals
		}
		for _, n := range nodes {
			count = max(count, n.tag()+1)
		}
		journals := make([]string, count)
		for i := range journals {
			journals[i] = r.config.Keys.Journal(i)
		}
		for page, err := range r.Members(ctx, journals, journalPage) {
			if !yield(r.parseLines(page), err) {
				return
			}
		}
	}
}

func (r *Runner) parseLines(page Page) (lines []Line) {
	for _, member := range page.Members {
		if items := lua.Items(member); len(items) >= 2 {
			written, _ := strconv.ParseInt(items[1], 10, 64) // at worst it is judged too early
			line := Line{Keys: items[2:], journal: page.Key, member: member, written: time.UnixMilli(written)}
			for i := range line.Keys {
				line.Keys[i] = string(r.config.Keys) + line.Keys[i]
			}
			lines = append(lines, line)
		}
	}
	return lines
}
