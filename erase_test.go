package onceward_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/flow"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/fixture"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
	"github.com/onceward/onceward/lua"
)

func sealingWith(letters string) fixture.Setting {
	return func(c *onceward.Config) {
		for _, letter := range []byte(letters) {
			c.EncryptionKeys = append(c.EncryptionKeys, bytes.Repeat([]byte{letter}, 32))
		}
	}
}

// storeEverywhere puts text in every place that holds a user's, and leaves one flow unfinished.
func storeEverywhere(t *testing.T, in *fixture.Instance, scope, text string) {
	key := func(id string) onceward.Key { return onceward.Key{Scope: scope, ID: id} }
	in.WantRun(key("result"), text)
	in.WantRun(key("large"), strings.Repeat(text, 40_000))
	_, _ = onceward.Do(t.Context(), in.Client, key("final"), fixture.Return(0, onceward.Final("code", errors.New(text))))
	_, _ = onceward.Do(t.Context(), in.Client, key("doubt"), fixture.Return(0, errors.New(text)), onceward.WithNote(text))
	in.Fail(key("resolved"))
	must.OK(t, in.Resolve(t.Context(), key("resolved"), onceward.Happened(text)))
	for id, err := range map[string]error{"finished": nil, "unfinished": io.EOF} {
		_, _ = must.Get(flow.New(in.Client, flow.Config{Name: "f"}, func(ctx context.Context, input string) (string, error) {
			return must.Get(flow.Step(ctx, "step", fixture.Return(input, nil))), err
		})).Run(t.Context(), key(id), text)
	}
}

func dumpHas(t *testing.T, s *rig.Server, text string) bool {
	s.Do(t, "config", "set", "rdbcompression", "no")
	s.Do(t, "save")
	dir := s.Client.ConfigGet(t.Context(), "dir").Val()["dir"]
	return bytes.Contains(must.Get(os.ReadFile(filepath.Join(dir, "dump.rdb"))), []byte(text))
}

func TestDumpHoldsNothingThatWasSealed(t *testing.T) {
	d := rig.Start(t, rig.Single)
	storeEverywhere(t, fixture.New(t, d), "a", "in the clear")
	storeEverywhere(t, fixture.New(t, d, sealingWith("k")), "b", "private")
	fixture.Equal(t, "whether the dump has what was not sealed", dumpHas(t, d.Servers[0], "in the clear"), true)
	fixture.Equal(t, "whether it has what was", dumpHas(t, d.Servers[0], "private"), false)
}

func TestKeysRotateAndARecordOpensOnlyWhereItWasWritten(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	plain, old, both, rotated := fixture.New(t, d), fixture.New(t, d, sealingWith("a")), fixture.New(t, d, sealingWith("ba")), fixture.New(t, d, sealingWith("b"))
	key := func(id string) onceward.Key { return onceward.Key{ID: id} }
	for id, in := range map[string]*fixture.Instance{"plain": plain, "old": old, "both": both} {
		in.WantRun(key(id), id)
		both.WantReplay(key(id), id)
	}
	rotated.WantReplay(key("both"), "both")
	rotated.WantError(key("old"), onceward.ErrResultLost)
	plain.WantError(key("old"), onceward.ErrResultLost)
	must.OK(t, d.Client(t).Copy(t.Context(), fixture.Name(d, keys.Run, key("old")), fixture.Name(d, keys.Run, key("copy")), 0, false).Err())
	old.WantError(key("copy"), onceward.ErrResultLost)

	_, _ = onceward.Do(t.Context(), old.Client, key("doubt"), fixture.Return(0, io.EOF))
	fixture.Equal(t, "the cause", both.StatusOf(key("doubt")).Cause, "EOF")
	fixture.Equal(t, "the cause without its key", strings.HasPrefix(plain.StatusOf(key("doubt")).Cause, "sealed"), true)
	fixture.Is(t, fixture.Err(onceward.New(d.Client(t), onceward.Config{EncryptionKeys: [][]byte{[]byte("short")}})), onceward.ErrInvalidArgument, "5 bytes")
}

func TestEraseRemovesOneScopesContentsAndKeepsTheFacts(t *testing.T) {
	for _, kind := range []rig.Kind{rig.Cluster, rig.Single} {
		d := rig.Start(t, kind)
		in := fixture.New(t, d)
		storeEverywhere(t, in, "a*", "private")
		storeEverywhere(t, in, "ab", "kept")
		running := in.Begin(t.Context(), onceward.Key{Scope: "a*", ID: "running"})
		fixture.Equal(t, "the first erasure", must.Get(in.Erase(t.Context(), "a*")), onceward.Erasure{Erased: 7, Skipped: 3})
		running.Succeed("private")
		must.OK(t, flow.Abandon(t.Context(), in.Client, "f", onceward.Key{Scope: "a*", ID: "unfinished"}))
		fixture.Equal(t, "the second", must.Get(in.Erase(t.Context(), "a*")), onceward.Erasure{Erased: 10})

		for _, s := range d.Servers {
			fixture.Equal(t, "whether the dump has the text", dumpHas(t, s, "private"), false)
		}
		in.WantError(onceward.Key{Scope: "a*", ID: "result"}, onceward.ErrResultLost)
		in.WantError(onceward.Key{Scope: "a*", ID: "doubt"}, onceward.ErrUnknownOutcome)
		in.WantReplay(onceward.Key{Scope: "ab", ID: "result"}, "kept")
		d.CheckExpiry(t)
	}
}

func TestResentFinishDoesNotBringBackWhatWasErased(t *testing.T) {
	d := rig.Shared(t, rig.Single)
	in, key := fixture.New(t, d), onceward.Key{Scope: "a", ID: "1"}
	trap := in.Relay.HoldReply(fixture.Script(t, d, lua.RecordFinish))
	call := in.GoDo(t.Context(), key, fixture.Return("private", nil))
	trap.Wait(t)
	fixture.Equal(t, "the erasure", must.Get(fixture.New(t, d).Erase(t.Context(), "a")), onceward.Erasure{Erased: 1})
	in.Relay.Cut()
	call.Value()
	in.WantError(key, onceward.ErrResultLost)
}
