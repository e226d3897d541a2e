package token_test

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
	"github.com/onceward/onceward/token"
)

func TestMain(m *testing.M) { rig.Main(m, func() error { return goleak.Find() }) }

var buyer = token.Owner{Subject: "user-7", Purpose: "checkout"}

// A shop is one instance, whose tokens are buyer's.
type shop struct {
	*token.Store
	in *fixture.Instance
	t  *testing.T
}

func open(t *testing.T, in *fixture.Instance, config token.Config) shop {
	t.Helper()
	store, err := token.New(in.Client, config)
	must.OK(t, err)
	return shop{store, in, t}
}

// onEach runs test with two shops on each kind of deployment.
func onEach(t *testing.T, test func(t *testing.T, d *rig.Deployment, a, b shop)) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		test(t, d, open(t, fixture.New(t, d), token.Config{}), open(t, fixture.New(t, d), token.Config{}))
	})
}

func onFakeClock(t *testing.T, config token.Config, test func(t *testing.T, a shop)) {
	synctest.Test(t, func(t *testing.T) {
		_, rdb := fixture.InBubble(t)
		test(t, open(t, fixture.On(t, rdb, onceward.Config{}), config))
	})
}

func (s shop) issue() string {
	s.t.Helper()
	issued, err := s.Issue(s.t.Context(), buyer)
	must.OK(s.t, err)
	return issued
}

func (s shop) wantConsume(issued string, want error) {
	s.t.Helper()
	fixture.Is(s.t, s.Consume(s.t.Context(), buyer, issued), want)
}

func TestTokenIsConsumedOnce(t *testing.T) {
	onEach(t, func(t *testing.T, _ *rig.Deployment, a, b shop) {
		tab1, tab2 := a.issue(), a.issue()
		b.wantConsume(tab1, nil)
		a.wantConsume(tab1, token.ErrUsed)
		b.wantConsume(" "+tab2+"\r\n", nil)
		b.wantConsume(tab2, token.ErrUsed)
		fixture.Equal(t, "calls", strings.Join(a.in.Calls(), ", "), "token.issue ok, token.issue ok, token.consume refused")
	})
}

func TestOneOfTwoInstancesConsumingAtOnceWins(t *testing.T) {
	onEach(t, func(t *testing.T, _ *rig.Deployment, a, b shop) {
		for range 20 {
			issued := a.issue()
			rival := fixture.Go(t, func() (bool, error) { return true, b.Consume(t.Context(), buyer, issued) })
			ours, theirs := a.Consume(t.Context(), buyer, issued), rival.Err()
			if (ours == nil) == (theirs == nil) || !errors.Is(errors.Join(ours, theirs), token.ErrUsed) {
				t.Fatalf("the two got %v and %v", ours, theirs)
			}
		}
	})
}

func TestAnothersTokenIsRefusedAndStillWorksForItsOwner(t *testing.T) {
	onEach(t, func(t *testing.T, d *rig.Deployment, a, _ shop) {
		issued := a.issue()
		wantRefusals := func() {
			t.Helper()
			for _, other := range []token.Owner{
				{Subject: "user-8", Purpose: "checkout"}, {Subject: "User-7", Purpose: "checkout"},
				{Subject: "user-7", Purpose: "refund"}, {Subject: "user-7"}, {Subject: "user-7c", Purpose: "heckout"},
			} {
				fixture.Is(t, a.Consume(t.Context(), other, issued), token.ErrInvalid)
				fixture.Is(t, fixture.Err(token.Do(t.Context(), a.Store, other, issued, fixture.Never[string](t))), token.ErrInvalid)
			}
		}
		wantRefusals()
		fixture.Equal(t, "keys: the token and the count", len(d.Keys(t)), 2)
		a.wantDo(issued, fixture.Return("order-1", nil), "order-1", nil)
		wantRefusals()
	})
}

func TestRedisSeesNeitherTokenNorOwner(t *testing.T) {
	d := rig.Start(t, rig.Miniredis)
	a := open(t, fixture.New(t, d), token.Config{})
	issued := a.issue()
	if url.QueryEscape(issued) != issued || len(issued) != 26 {
		t.Errorf("the token is %q", issued)
	}
	a.wantConsume(issued, nil)
	for _, secret := range []string{issued, buyer.Subject, buyer.Purpose} {
		fixture.Equal(t, "Redis holds "+secret, strings.Contains(d.Mini.Dump(), secret), false)
	}
}

func TestIssueAndConsumeSucceedAfterLostReply(t *testing.T) {
	onEach(t, func(t *testing.T, d *rig.Deployment, a, _ shop) {
		lost := a.in.Relay.DropReply(fixture.Script(t, d, lua.RecordIssue))
		issued := a.issue()
		lost.Wait(t)

		lost = a.in.Relay.DropReply(fixture.Script(t, d, lua.RecordClaim))
		a.wantConsume(issued, nil)
		lost.Wait(t)
		a.wantConsume(issued, token.ErrUsed)
	})
}

// The fault that Consume is there to mend.
func TestPlainGetDelLosesATokenAfterLostReply(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	relay, name := d.Relay(t), d.Prefix+"plain"
	rdb := relay.Client(t)
	must.OK(t, rdb.Set(t.Context(), name, "valid", time.Hour).Err())
	relay.DropReply(rig.Named("getdel"))
	fixture.Equal(t, "what the owner is given", rdb.GetDel(t.Context(), name).Val(), "")
}

func TestTokenWorksAfterItsConsumerHungUp(t *testing.T) {
	for name, hold := range map[string]func(*rig.Relay, rig.Match) *rig.Trap{
		"before the reply":          (*rig.Relay).HoldReply,
		"before the request landed": (*rig.Relay).HoldRequest,
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(t *testing.T, d *rig.Deployment, a, b shop) {
				issued, held := a.issue(), hold(a.in.Relay, fixture.Script(t, d, lua.RecordClaim))
				fixture.HangUp(t, held, func(ctx context.Context) (bool, error) { return true, a.Consume(ctx, buyer, issued) })
				must.OK(t, a.in.Shutdown(t.Context()))
				held.Release(t)
				b.wantConsume(issued, nil)
				b.wantConsume(issued, token.ErrUsed)
			})
		})
	}
}

func TestUnusedTokenLivesTwoHoursAndAUsedOneIsKnownForADay(t *testing.T) {
	onFakeClock(t, token.Config{}, func(_ *testing.T, a shop) {
		used, unused := a.issue(), a.issue()
		time.Sleep(2*time.Hour - time.Millisecond)
		a.wantConsume(used, nil)
		time.Sleep(2 * time.Millisecond)
		a.wantConsume(unused, token.ErrInvalid)
		time.Sleep(24*time.Hour - time.Second)
		a.wantConsume(used, token.ErrUsed)
		time.Sleep(time.Second)
		a.wantConsume(used, token.ErrInvalid)
	})
}

func TestIssuingIsBoundedForEachSubject(t *testing.T) {
	onFakeClock(t, token.Config{TTL: time.Hour, MaxPerSubject: 2}, func(t *testing.T, a shop) {
		oldest := a.issue()
		time.Sleep(30 * time.Minute)
		a.issue()
		fixture.Is(t, fixture.Err(a.Issue(t.Context(), token.Owner{Subject: buyer.Subject, Purpose: "other"})), token.ErrTooMany)
		must.OK(t, fixture.Err(a.Issue(t.Context(), token.Owner{Subject: "user-8"})))
		a.wantConsume(oldest, nil)
		time.Sleep(31 * time.Minute)
		a.issue()
	})
}

func TestTokensAndRunsAreApart(t *testing.T) {
	onEach(t, func(t *testing.T, d *rig.Deployment, a, _ shop) {
		issued := a.issue()
		key, err := buyer.Key(issued)
		must.OK(t, err)
		a.wantDo(issued, fixture.Return("", io.EOF), "", io.EOF)
		a.in.WantRun(key, "not the token's")

		must.OK(t, d.Admin(t).Set(t.Context(), fixture.Name(d, keys.Token, key), "theirs", time.Hour).Err())
		a.wantConsume(issued, onceward.ErrForeignValue)
	})
}

func TestBadInputIsRefusedWithoutAskingRedis(t *testing.T) {
	a, ctx := open(t, fixture.New(t, rig.Start(t, rig.Miniredis)), token.Config{}), t.Context()
	wellFormed, long := strings.Repeat("A", 26), strings.Repeat("x", 1025)

	for _, malformed := range []string{"", "undefined", wellFormed[1:], wellFormed + "A", wellFormed[1:] + "1", wellFormed[2:] + "é", long} {
		a.wantConsume(malformed, token.ErrInvalid)
		a.wantDo(malformed, fixture.Never[string](t), "", token.ErrInvalid)
	}
	for owner, reason := range map[token.Owner]string{
		{Purpose: "checkout"}:              "Subject is empty",
		{Subject: long}:                    "Subject has 1025 bytes",
		{Subject: "user-7", Purpose: long}: "Purpose has 1025 bytes",
	} {
		fixture.Is(t, fixture.Err(a.Issue(ctx, owner)), onceward.ErrInvalidArgument, reason)
		fixture.Is(t, a.Consume(ctx, owner, wellFormed), onceward.ErrInvalidArgument, reason)
		fixture.Is(t, fixture.Err(token.Do(ctx, a.Store, owner, wellFormed, fixture.Never[int](t))), onceward.ErrInvalidArgument, reason)
	}
	for reason, err := range map[string]error{
		"Client is nil":        fixture.Err(token.New(nil, token.Config{})),
		"Config.TTL is -1s":    fixture.Err(token.New(a.in.Client, token.Config{TTL: -time.Second})),
		"Config.TTL is 1ns":    fixture.Err(token.New(a.in.Client, token.Config{TTL: 1})),
		"Config.MaxPerSubject": fixture.Err(token.New(a.in.Client, token.Config{MaxPerSubject: -1})),
		"Store is nil":         fixture.Err(token.Do(ctx, nil, buyer, wellFormed, fixture.Never[int](t))),
		"function is nil":      fixture.Err(token.Do[int](ctx, a.Store, buyer, wellFormed, nil)),
	} {
		fixture.Is(t, err, onceward.ErrInvalidArgument, reason)
	}

	must.OK(t, a.in.Close())
	fixture.Is(t, fixture.Err(a.Issue(ctx, buyer)), onceward.ErrClosed)
	a.wantConsume(wellFormed, onceward.ErrClosed)
	a.wantDo(wellFormed, fixture.Never[string](t), "", onceward.ErrClosed)
	fixture.Equal(t, "round trips", a.in.Relay.RoundTrips(), 0)
}

func FuzzOwnersShareNoKey(f *testing.F) {
	f.Add("user-7", "checkout", "user-7c", "heckout", strings.Repeat("A", 26))
	f.Add("{}", "", "{}", "", " ABCDEFGHIJKLMNOPQRSTUVW234\n")
	f.Fuzz(func(t *testing.T, subject, purpose, otherSubject, otherPurpose, text string) {
		owner, other := token.Owner{Subject: subject, Purpose: purpose}, token.Owner{Subject: otherSubject, Purpose: otherPurpose}
		key, err := owner.Key(text)
		if otherKey, _ := other.Key(text); err == nil && (key == otherKey) != (owner == other) {
			t.Errorf("%q has the key %q, and %q has %q", owner, key, other, otherKey)
		}
	})
}

func TestIssueCountsOnceThoughItsReplyIsLost(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		a := open(t, fixture.New(t, d), token.Config{MaxPerSubject: 2})
		issues := fixture.Script(t, d, lua.RecordIssue)
		lost := a.in.Relay.DropReply(issues)
		first := a.issue()
		lost.Wait(t)

		// Nor does one count that its caller never got.
		held := a.in.Relay.HoldReply(issues)
		fixture.HangUp(t, held, func(ctx context.Context) (string, error) { return a.Issue(ctx, buyer) })
		held.Release(t)

		a.wantConsume(a.issue(), nil)
		a.wantConsume(first, nil)
		fixture.Is(t, fixture.Err(a.Issue(t.Context(), buyer)), token.ErrTooMany)
	})
}
