package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/token"
)

func acme(id string) onceward.Key { return onceward.Key{Scope: "acme", ID: id} }

func TestStatusTellsEachState(t *testing.T) {
	onEachShape(t, func(o operator) {
		must.Get(o.do(acme("done"), "card 4242", nil))
		_, _ = o.do(acme("declined"), "", onceward.Final("declined", errors.New("no funds")))
		o.leaveUnknown(acme("unknown"))
		must.Get(o.service.First(o.Context(), acme("guarded"), time.Hour))
		status := func(args ...string) string {
			return o.run(append([]string{"status", "--scope", "acme"}, args...)...).stdout
		}

		o.wantText(status("done"), "done: ", "11 bytes", "kept for")
		o.wantText(status("done", "--show-result"), `"card 4242"`)
		if hidden := status("done") + status("done", "--json"); strings.Contains(hidden, "4242") {
			o.Errorf("the result was shown unasked: %s", hidden)
		}
		o.wantText(status("declined", "--json"), `"state":"done"`, `"final_code":"declined"`, "no funds")
		o.wantText(status("unknown"), "unknown: ", "began")
		o.wantText(status("guarded"), "absent: ", "First has seen")
		must.Get(onceward.Do(o.Context(), o.service, acme("running"), func(context.Context) (int, error) {
			o.wantText(status("running"), "running: ")
			o.fails("the key is running", "resolve", "--did-not-happen", "--scope", "acme", "running")
			return 0, nil
		}))
		o.fails("ID is empty", "status", "")
		o.fails("hexadecimal", "status", "--hex", "xyz")
	})
}

func TestUnknownListsEveryRunInDoubtOldestFirst(t *testing.T) {
	onEachShape(t, func(o operator) {
		for i := range 30 {
			o.leaveUnknown(acme("doubt-" + strconv.Itoa(i)))
			must.Get(o.do(acme("done-"+strconv.Itoa(i)), "", nil))
		}
		p := o.run("unknown", "--json")
		o.wantText(p.stderr, "30 unknown runs")
		runs := decode[unknownRun](p)
		for i, run := range runs {
			if len(runs) != 30 || !strings.HasPrefix(run.ID, "doubt-") || run.Began.Before(runs[max(i-1, 0)].Began) {
				o.Fatalf("the list is:\n%s", p.stdout)
			}
		}
		o.wantText(o.run("unknown").stdout, "BEGAN", "--scope acme doubt-29\n")
	})
}

func TestScanTellsOfItsProgressOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stderr bytes.Buffer
		advance := (&app{stderr: &stderr}).progress(new([]unknownRun))
		for page := range 5 {
			time.Sleep(progressEvery / 2)
			advance(1000 * (page + 1))
		}
		const want = "scanning: 0 unknown runs among 2000 records so far\nscanning: 0 unknown runs among 4000 records so far\n"
		if stderr.String() != want {
			t.Errorf("got %q", &stderr)
		}
	})
}

func TestResolveDecidesWhatARetryGets(t *testing.T) {
	onEachShape(t, func(o operator) {
		retryAfter := func(id string, verdict ...string) (string, error) {
			o.leaveUnknown(acme(id))
			o.wantText(o.run(append([]string{"resolve", "--scope", "acme", id}, verdict...)...).stdout, "resolved", id)
			return o.do(acme(id), "ran again", nil)
		}
		if got, err := retryAfter("a", "--happened", "--result", `"receipt"`); got != "receipt" {
			o.Errorf("--result: %q, %v", got, err)
		}
		if _, err := retryAfter("b", "--happened", "--json"); !errors.Is(err, onceward.ErrResultLost) {
			o.Errorf("--happened: %v", err)
		}
		if _, err := retryAfter("c", "--failed", "declined", "--message", "no funds"); err == nil || err.Error() != "declined: no funds" {
			o.Errorf("--failed: %v", err)
		}
		if got, err := retryAfter("d", "--did-not-happen"); got != "ran again" {
			o.Errorf("--did-not-happen: %q, %v", got, err)
		}
		o.fails("the key is done", "resolve", "--did-not-happen", "--scope", "acme", "a")
		o.fails("the key is absent", "resolve", "--happened", "a")
	})
}

func TestResolveChangesNothingWithoutOneClearVerdict(t *testing.T) {
	o := operate(t, rig.Shared(t, rig.Single))
	o.leaveUnknown(onceward.Key{ID: "a"})
	for _, verdict := range []string{
		"", "--did-not-happen=false", "--happened --did-not-happen", "--did-not-happen --result=1", "--did-not-happen --result=",
		"--failed=", "--message=why", "--failed=x --happened",
	} {
		o.fails("give one of", strings.Fields("resolve a "+verdict)...)
	}
	o.fails("not JSON", "resolve", "a", "--happened", "--result", "receipt")
	o.fails("not JSON", "resolve", "a", "--happened", "--result", "")
	o.wantText(o.run("status", "a").stdout, "unknown: ")
}

// pasted returns the arguments that a shell makes of text.
func pasted(t *testing.T, text string) []string {
	t.Helper()
	if _, err := exec.LookPath("bash"); err != nil {
		rig.Missing(t, "bash")
	}
	shell := exec.CommandContext(t.Context(), "bash", "-c", `printf '%s\0' `+text)
	shell.Dir = t.TempDir()
	return strings.Split(strings.TrimSuffix(string(must.Get(shell.Output())), "\x00"), "\x00")
}

// resolveListed pastes each key that unknown prints after resolve.
func (o operator) resolveListed(verdict string) {
	o.Helper()
	for _, key := range keyColumn(o.run("unknown").stdout) {
		o.wantInert(o.run(append([]string{"resolve", verdict}, pasted(o.T, key)...)...))
	}
	o.wantText(o.run("unknown").stderr, "0 unknown runs")
}

func TestUnknownTokenRunIsListedAndGivenBack(t *testing.T) {
	onEachShape(t, func(o operator) {
		tokens, owner := must.Get(token.New(o.service, token.Config{})), token.Owner{Subject: "ann"}
		issued := must.Get(tokens.Issue(o.Context(), owner))
		_, _ = token.Do(o.Context(), tokens, owner, issued, func(context.Context) (int, error) { return 0, io.EOF })

		key := must.Get(owner.Key(issued))
		o.wantText(o.run("status", "--token", "--scope", key.Scope, "--", key.ID).stdout, "unknown: ")
		o.resolveListed("--did-not-happen")
		if err := tokens.Consume(o.Context(), owner, issued); err != nil {
			o.Errorf("the token was not given back: %v", err)
		}
	})
}

var awkward = []string{
	"\x1b[2J\x1b]0;title\a", "a\r\nb\tc", "\u009b31m", "\x9b31m", "\u202egnp.exe", "nul\x00", "\x7f", "\U000e0041",
	"$(echo x)", "`echo x`", "it's", `back\slash`, "--happened", "-", "a  b ", "*", "~", "{a,b}", "#", "заказ", "'\\\x1b",
}

func isInert(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) })
}

func (o operator) wantInert(p printed) {
	o.Helper()
	if !isInert(p.stdout + p.stderr) {
		o.Errorf("this could drive a terminal: %q", p.stdout+p.stderr)
	}
}

func TestUsersTextStaysTextAndCanBePastedBack(t *testing.T) {
	o := operate(t, rig.Shared(t, rig.Single))
	for i, text := range awkward {
		o.leaveUnknown(onceward.Key{Scope: text, ID: "id"}, onceward.Key{ID: text})

		id := strconv.Itoa(i)
		_, _ = o.do(acme("final"+id), "", onceward.Final(text, errors.New(text)))
		must.Get(onceward.Do(o.Context(), o.service, acme("value"+id), func(context.Context) (string, error) { return text, nil },
			onceward.WithCodec(rawCodec{})))
		held := must.Get(must.Get(lock.New(o.service, lock.Config{Label: text})).Lock(o.Context(), text))
		defer func() { _ = held.Unlock(o.Context()) }()

		for _, format := range []string{"--json=false", "--json"} {
			o.wantInert(o.run("status", format, "--scope", "acme", "final"+id))
			o.wantInert(o.run("status", format, "--scope", "acme", "value"+id, "--show-result"))
		}
		o.wantInert(o.try("doctor", "--", text))
		if !strings.Contains(text, "\x00") && pasted(t, shellWord(text))[0] != text {
			t.Errorf("%s is not %q to a shell", shellWord(text), text)
		}
	}
	for _, args := range []string{"unknown", "unknown --json", "locks", "locks --json"} {
		o.wantInert(o.run(strings.Fields(args)...))
	}
	if rows := strings.Count(o.run("locks").stdout, "\n"); rows != 1+len(awkward) {
		t.Errorf("%d locks make %d rows", len(awkward), rows)
	}
	o.resolveListed("--happened")
}

type rawCodec struct{}

func (rawCodec) Marshal(text string) ([]byte, error)   { return []byte(text), nil }
func (rawCodec) Unmarshal(data []byte) (string, error) { return string(data), nil }

func TestJSONIsInertAndMeansTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		var out strings.Builder
		must.Do(printJSON(&out, text))
		if !isInert(out.String()) || decode[string](printed{stdout: out.String()})[0] != text {
			t.Fatalf("it became %q", out.String())
		}
	})
}

func TestLocksShowsHoldersAndQueues(t *testing.T) {
	onEachShape(t, func(o operator) {
		locks := must.Get(lock.New(o.service, lock.Config{Label: "web-1"}))
		quiet, busy := must.Get(locks.Lock(o.Context(), "account:1")), must.Get(locks.Lock(o.Context(), "account:2"))
		waited := make(chan error)
		go func() {
			waited <- locks.With(o.Context(), "account:2", func(context.Context, int64) error { return nil })
		}()

		var listed []lockReport
		rig.Eventually(o.T, "the waiter is listed", func() bool {
			listed = decode[lockReport](o.run("locks", "--json"))
			return listed[0].Waiting == 1
		})
		if len(listed) != 2 || listed[0].Holder != busy.ID() || listed[1].Holder != quiet.ID() || listed[0].LeaseMillis <= 0 {
			o.Errorf("the locks are %+v", listed)
		}
		o.wantText(o.run("locks", "account:1", "free").stdout, "web-1", "nobody")
		must.Do(errors.Join(quiet.Unlock(o.Context()), busy.Unlock(o.Context()), <-waited))
		o.wantText(o.run("locks").stderr, "0 locks held")

		name := "bare:" + o.prefix
		bare := must.Get(must.Get(lock.New(o.service, lock.Config{BareNames: true})).Lock(o.Context(), name))
		o.wantText(o.run("locks", "--bare", name).stdout, bare.ID())
		o.fails("name the locks", "locks", "--bare")
		must.Do(bare.Unlock(o.Context()))
	})
}

func TestPastedKeyCannotFreeALaterAttempt(t *testing.T) {
	o := operate(t, rig.Shared(t, rig.Single))
	o.leaveUnknown(acme("order"))
	listedKey := func() []string {
		return pasted(t, keyColumn(o.run("unknown").stdout)[0])
	}
	examined := listedKey()
	_, _ = onceward.Do(t.Context(), o.service, acme("order"), func(context.Context) (string, error) { return "", io.EOF }, onceward.WithRerun())

	o.fails("tried again", append([]string{"resolve", "--did-not-happen"}, examined...)...)
	o.fails("tried again", "resolve", "--did-not-happen", "--scope", "acme", "order")
	o.run(append([]string{"resolve", "--did-not-happen"}, listedKey()...)...)
}

// keyColumn returns what 'unknown' has printed under KEY, where the rest is ASCII.
func keyColumn(table string) (keys []string) {
	head, rows, _ := strings.Cut(table, "\n")
	for row := range strings.Lines(rows) {
		keys = append(keys, strings.TrimSuffix(row[strings.Index(head, "KEY"):], "\n"))
	}
	return keys
}
