package onceward_test

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

// samples returns the commands that write what format version 1 stored.
func samples(t testing.TB) (commands [][]any) {
	text, err := os.ReadFile("testdata/v1/redis.txt")
	must.OK(t, err)
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == "" || name == "#" {
			continue
		}
		command := []any{name}
		for rest != "" {
			quoted, err := strconv.QuotedPrefix(rest)
			must.OK(t, err)
			arg, _ := strconv.Unquote(quoted)
			command, rest = append(command, arg), strings.TrimSpace(rest[len(quoted):])
		}
		commands = append(commands, command)
	}
	return commands
}

// onSamples runs test on a Redis that holds the samples, under the default prefix.
func onSamples(t *testing.T, test func(t *testing.T, a *fixture.Instance)) {
	for _, kind := range []rig.Kind{rig.Miniredis, rig.Single} {
		t.Run(string(kind), func(t *testing.T) {
			d := rig.Start(t, kind)
			admin := d.Admin(t)
			for _, command := range samples(t) {
				must.OK(t, admin.Do(t.Context(), command...).Err())
				must.OK(t, admin.Do(t.Context(), "expire", command[1], 3600).Err())
			}
			test(t, fixture.New(t, d, func(c *onceward.Config) { c.Prefix = "" }))
		})
	}
}

func sample(id string) onceward.Key { return onceward.Key{Scope: "shop", ID: id} }

func TestVersion1GuardsAreRead(t *testing.T) {
	onSamples(t, func(_ *testing.T, a *fixture.Instance) {
		a.WantFirst(sample("held"), false)
		a.WantFirst(sample("forgotten"), true)
	})
}

func TestVersion1UnfinishedRunsAreRead(t *testing.T) {
	onSamples(t, func(t *testing.T, a *fixture.Instance) {
		a.WantRun(sample("released"), "receipt")
		for _, id := range []string{"running", "awaited", "taken over"} {
			a.WantError(sample(id), onceward.ErrInProgress, onceward.WithRerun(), onceward.WithWait(0))
		}
		for _, id := range []string{"abandoned", "failed"} {
			fixture.Equal(t, "the day it began", a.StatusOf(sample(id)).Began.UTC().Format(time.DateOnly), "2027-01-02")
			a.WantError(sample(id), onceward.ErrUnknownOutcome)
			a.WantRun(sample(id), "receipt", onceward.WithRerun())
		}
	})
}

func TestVersion1ResultsAreReplayed(t *testing.T) {
	type receipt struct {
		ID    string
		Cents int
	}
	onSamples(t, func(t *testing.T, a *fixture.Instance) {
		got, err := onceward.Do(t.Context(), a.Client, sample("value"), fixture.Never[receipt](t), onceward.WithInput("order-1", 1999))
		must.OK(t, err)
		fixture.Equal(t, "the receipt", got, receipt{"ch_1", 1999})
		a.WantReplay(sample("codec"), "\x00\xff", onceward.WithCodec(plainText{}))
		a.WantError(sample("lost"), onceward.ErrResultLost)

		final, _ := errors.AsType[*onceward.FinalError](a.GoDo(t.Context(), sample("final"), fixture.Never[string](t)).Err())
		fixture.Equal(t, "the error", *final, onceward.FinalError{Code: "declined", Message: "the card was declined"})
	})
}

func TestVersion1TokensAreRead(t *testing.T) {
	const (
		issued    = "MSC7SDMKUDF23ZL2AZLCD3WG3A"
		givenBack = "Q7ML6OGJQG76ZVZLM7WKLD36DI"
		consumed  = "CEN6DFBTGJS4ZLK4OQIEWLBS34"
		submitted = "237P6HDCIBVVOOUCFZLY3FQ3QA"
	)
	onSamples(t, func(t *testing.T, a *fixture.Instance) {
		ctx, owner := t.Context(), token.Owner{Subject: "user-7", Purpose: "checkout"}
		tokens, err := token.New(a.Client, token.Config{MaxPerSubject: 4})
		must.OK(t, err)

		must.OK(t, tokens.Consume(ctx, owner, issued))
		must.OK(t, tokens.Consume(ctx, owner, givenBack))
		fixture.Is(t, tokens.Consume(ctx, owner, consumed), token.ErrUsed)
		got, err := token.Do(ctx, tokens, owner, submitted, fixture.Never[string](t))
		must.OK(t, err)
		fixture.Equal(t, "the replay", got, "order-1")
		fixture.Is(t, fixture.Err(tokens.Issue(ctx, owner)), token.ErrTooMany)
	})
}

func TestVersion1WindowIsRead(t *testing.T) {
	onSamples(t, func(t *testing.T, a *fixture.Instance) {
		w, err := window.New(a.Client, window.Config{Name: "apply", Limit: 3, Per: 50 * 365 * day, Secret: []byte("pepper")})
		must.OK(t, err)
		third, err := w.Allow(t.Context(), "user-7")
		must.OK(t, err)
		fixture.Equal(t, "the third attempt", third.Allowed && third.Remaining == 0, true)
	})
}

func TestVersion1LockIsRead(t *testing.T) {
	onSamples(t, func(t *testing.T, a *fixture.Instance) {
		locks, err := lock.New(a.Client, lock.Config{})
		must.OK(t, err)
		fixture.Is(t, fixture.Err(locks.TryLock(t.Context(), "account:7")), lock.ErrHeld)

		neighbour, err := locks.TryLock(t.Context(), "{onceward:lock:account:7}") // in the same slot
		must.OK(t, err)
		fixture.Equal(t, "the next fence", neighbour.Fence(), 4102444800000001)
		must.OK(t, neighbour.Unlock(t.Context()))
	})
}

// The scripts decode what is stored. Whatever that is, no call panics, and one
// that refuses it leaves it as it was.
func FuzzStoredValueIsReadOrLeftAlone(f *testing.F) {
	for _, command := range samples(f) {
		f.Add(command[2].(string))
	}
	f.Add("ow1r" + strings.Repeat("x", 92))
	f.Fuzz(func(t *testing.T, value string) {
		d := rig.Start(t, rig.Miniredis)
		a := fixture.On(t, d.Client(t), onceward.Config{Prefix: d.Prefix})
		for kind, call := range map[keys.Kind]func() error{
			keys.Guard: func() error { return fixture.Err(a.First(t.Context(), order, time.Hour)) },
			keys.Run: func() error {
				return fixture.Err(onceward.Do(t.Context(), a.Client, order, fixture.Return(1, nil), onceward.WithWait(0)))
			},
		} {
			name := fixture.Name(d, kind, order)
			must.OK(t, d.Mini.Set(name, value))
			err := call()
			if !strings.HasPrefix(value, "ow1") {
				fixture.Is(t, err, onceward.ErrForeignValue)
			}
			if after, _ := d.Mini.Get(name); err != nil && after != value {
				t.Errorf("after %v the value is %q", err, after)
			}
		}
	})
}
