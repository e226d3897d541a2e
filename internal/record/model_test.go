package record_test

import (
	"bytes"
	"errors"
	"flag"
	"log/slog"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/internal/input"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/internal/runner"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func TestMain(m *testing.M) {
	// The command line, which is parsed later, can choose others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	rig.Main(m)
}

// Callers claim, end, lapse and resolve one record in any order, and any command
// that took effect may land again at any later time.
func TestRecordFollowsItsModel(t *testing.T) {
	t.Run("by script", func(t *testing.T) { checkModel(t, false) })
	t.Run("by plain commands first", func(t *testing.T) { checkModel(t, true) })
}

func checkModel(t *testing.T, plainFirst bool) {
	t.Helper()
	d := rig.Shared(t, rig.Single)
	relay, wire := d.Relay(t), new(atomic.Pointer[[]byte])
	relay.Count(func(command []byte) bool {
		if bytes.Contains(command, []byte(d.Prefix+"record")) {
			wire.Store(&command)
		}
		return false
	})
	direct, err := net.Dial("tcp", d.Addrs[0])
	must.OK(t, err)
	defer direct.Close()
	rdb := d.Client(t)
	r, err := runner.New(relay.Client(t), runner.Config{Keys: keys.Namer(d.Prefix), ReplicaWait: time.Second, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	r.PinOdds(func() bool { return plainFirst })
	plain := relay.Count(rig.Named("set"))

	records := 0
	rapid.Check(t, func(t *rapid.T) {
		records++
		m := &model{runner: r, rdb: rdb, wire: wire, direct: direct, key: d.Prefix + "record" + strconv.Itoa(records)}
		m.unused = rapid.SampledFrom([]record.State{record.Absent, record.Issued}).Draw(t, "start")
		if m.state = m.unused; m.state == record.Issued {
			wantErr(t, rdb.Set(t.Context(), m.key, "ow1i"+hoursAhead(1), time.Hour).Err(), nil)
		}
		t.Repeat(rapid.StateMachineActions(m))
	})
	if used := plain.Load() > 0; used != plainFirst {
		t.Fatalf("%d plain commands were sent", plain.Load())
	}
}

// An attempt is a claim that was granted.
type attempt struct {
	run      *record.Run
	tookOver bool
	fallback *attempt // the first run, if it is the one taken over
	ended    bool
}

// A model is what the record should be, beside the real one.
type model struct {
	runner *runner.Runner
	rdb    redis.UniversalClient
	wire   *atomic.Pointer[[]byte] // the last command on a record
	direct net.Conn
	key    string

	unused, state record.State
	holder        *attempt
	lapsed        bool // Unknown only because the lease is over, so that it can be renewed
	input         input.Input
	outcome       string
	name          string // of the attempt that the record shows
	repeated      bool   // more than one attempt has been in doubt, or could be
	reopened      bool

	attempts []*attempt
	repeats  []func(*rapid.T)
}

func (m *model) become(state record.State, holder *attempt) {
	m.state, m.holder, m.lapsed = state, holder, false
}

func (m *model) Check(t *rapid.T) {
	reply, err := m.runner.Do(t.Context(), record.StatusOp(m.key, true))
	wantErr(t, err, nil)
	seen, ttl, err := record.ParseStatus(reply)
	wantErr(t, err, nil)
	m.compare(t, seen)
	m.name = seen.Attempt
	if (ttl > 30*time.Minute) == (m.state == record.Absent) || m.rdb.PTTL(t.Context(), m.key).Val() == -1 {
		t.Fatalf("in state %c the key has %v left, or no expiry", m.state, ttl)
	}
}

func (m *model) compare(t *rapid.T, seen record.Seen) {
	if seen.State != m.state || seen.Outcome != m.outcome || (m.state != m.unused && seen.Input != m.input.Hash) {
		t.Fatalf("the record is %c %x %q, want %c %x %q", seen.State, seen.Input, seen.Outcome, m.state, m.input, m.outcome)
	}
}

func (m *model) Claim(t *rapid.T) {
	request := record.Request{
		Key: m.key, Lease: time.Hour, Keep: time.Hour, Existing: m.unused == record.Issued,
		Input:    input.Input{Hash: input.Hash{1 + byte(rapid.IntRange(0, 5).Draw(t, "input")/5)}},
		TakeOver: rapid.IntRange(0, 3).Draw(t, "take over") < 3,
		Inbox:    rapid.SampledFrom([]string{"", "first inbox.", "second inbox"}).Draw(t, "inbox"),
	}
	if request.Existing && rarely(t, "consume") {
		request.Consume, request.TakeOver = true, false
	}
	run, seen, err := record.Claim(t.Context(), m.runner, request)
	wantErr(t, err, nil)

	a := &attempt{run: run, tookOver: m.state == record.Unknown && request.TakeOver && request.Input == m.input}
	if granted := a.tookOver || m.state == m.unused; granted != (run != nil) {
		t.Fatalf("in state %c, granted is %v", m.state, run != nil)
	} else if !granted {
		m.compare(t, seen)
		return
	}
	if a.tookOver == (run.TookOver == nil) {
		t.Fatalf("in state %c the run took over one of %v", m.state, run.TookOver)
	}
	if a.tookOver && m.holder != nil && !m.holder.tookOver {
		a.fallback = m.holder
	}

	if a.tookOver && run.TookOver.Attempt != m.name {
		t.Fatalf("it took over attempt %s, want %s", run.TookOver.Attempt, m.name)
	}
	m.repeated = m.repeated || a.tookOver
	m.input = request.Input
	m.become(record.Running, a)
	m.mayLandAgain(func() { m.renew(a) })
	if request.Consume {
		m.state = record.Consumed
		m.repeats = append(m.repeats, func(t *rapid.T) { m.release(t, a, false) }) // its caller had left
	} else {
		m.attempts = append(m.attempts, a)
	}
}

// renew reports whether a is still running.
func (m *model) renew(a *attempt) bool {
	if m.holder == a && m.lapsed {
		m.become(record.Running, a)
	}
	return m.holder == a && m.state == record.Running
}

func (m *model) Renew(t *rapid.T) {
	a := m.pick(t)
	_, err := a.run.Renew(t.Context())
	wantErr(t, err, unless(m.renew(a), lease.ErrGone))
}

func (m *model) Lapse(t *rapid.T) {
	if m.state != record.Running {
		t.Skip()
	}
	const leaseEndAt = 45
	wantErr(t, m.rdb.SetRange(t.Context(), m.key, leaseEndAt, hoursAhead(-1)).Err(), nil)
	m.state, m.lapsed = record.Unknown, true
}

func (m *model) End(t *rapid.T) {
	a := m.pick(t)
	if a.ended {
		t.Skip()
	}
	a.ended = true
	ruledOut := a.tookOver && rapid.Bool().Draw(t, "ruled out")
	end := func(t *rapid.T) { m.release(t, a, ruledOut) }
	if rarely(t, "finish") {
		outcome := result.Lost(strconv.Itoa(len(m.repeats)))
		end = func(t *rapid.T) { m.finish(t, a, outcome) }
	} else if rapid.Bool().Draw(t, "doubt") {
		end = func(t *rapid.T) { m.doubt(t, a) }
	}
	end(t)
	m.repeats = append(m.repeats, end)
}

func (m *model) finish(t *rapid.T, a *attempt, outcome result.Outcome) {
	wantErr(t, a.run.Finish(t.Context(), outcome, time.Hour), unless(m.holder == a, record.ErrSuperseded))
	if m.holder == a {
		m.become(record.Done, a)
		m.outcome = outcome.String()
	}
}

func (m *model) doubt(t *rapid.T, a *attempt) {
	wantErr(t, a.run.Doubt(t.Context(), "a cause"), unless(m.holder == a, record.ErrSuperseded))
	if m.holder == a {
		m.become(record.Unknown, a)
	}
}

func (m *model) release(t *rapid.T, a *attempt, ruledOut bool) {
	wantErr(t, a.run.Release(t.Context(), ruledOut), unless(m.state != record.Done, record.ErrSuperseded))
	switch {
	case m.holder != a:
	case a.tookOver && !ruledOut:
		m.become(record.Unknown, a.fallback)
		m.repeated = m.reopened || a.fallback == nil
	default:
		m.become(m.unused, nil)
		m.reopened = m.reopened || ruledOut
		m.repeated = m.reopened
	}
}

func (m *model) Resolve(t *rapid.T) {
	state, outcome := m.unused, ""
	if rarely(t, "happened") {
		state, outcome = record.Done, "vresolved"
	}
	examined := rapid.SampledFrom([]string{m.name, m.name, "", "0123456789abcdef"}).Draw(t, "examined")
	want := errs.ErrNotUnknown
	if m.state == record.Unknown {
		want = unless(examined == m.name || (examined == "" && (outcome != "" || !m.repeated)), errs.ErrLaterAttempt)
	}
	wantErr(t, record.Resolve(t.Context(), m.runner, m.key, record.Resolution{Outcome: outcome, Examined: examined, Retention: time.Hour}), want)
	if want == nil {
		m.reopened, m.repeated = true, true
		m.become(state, nil)
		m.outcome = outcome
		m.mayLandAgain(func() {})
	}
}

func (m *model) Repeat(t *rapid.T) {
	if len(m.repeats) == 0 {
		t.Skip()
	}
	m.repeats[len(m.repeats)-1-rapid.IntRange(0, len(m.repeats)-1).Draw(t, "repeat")](t)
}

// mayLandAgain keeps a copy of the last command, and what it should do when it lands.
func (m *model) mayLandAgain(effect func()) {
	command := *m.wire.Load()
	m.repeats = append(m.repeats, func(t *rapid.T) {
		_, err := m.direct.Write(command)
		wantErr(t, err, nil)
		reply := make([]byte, 1<<10)
		switch n, err := m.direct.Read(reply); {
		case err == nil && reply[0] == '*':
			effect()
		case string(reply[:n]) != "$-1\r\n": // a plain SET must decline
			t.Fatalf("the copy got %q, %v", reply[:n], err)
		}
	})
}

// pick favours the newest attempts, which still matter.
func (m *model) pick(t *rapid.T) *attempt {
	if len(m.attempts) == 0 {
		t.Skip()
	}
	return m.attempts[len(m.attempts)-1-rapid.IntRange(0, len(m.attempts)-1).Draw(t, "attempt")]
}

// rarely is for the steps after which little more can happen.
func rarely(t *rapid.T, label string) bool { return rapid.IntRange(0, 4).Draw(t, label) == 4 }

func hoursAhead(n int) string {
	return strconv.FormatInt(time.Now().Add(time.Duration(n)*time.Hour).UnixMilli(), 10)
}

func unless(ok bool, err error) error {
	if ok {
		return nil
	}
	return err
}

func wantErr(t *rapid.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
