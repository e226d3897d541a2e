package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/token"
	"github.com/onceward/onceward/window"
)

const (
	trialScope = "onceward-doctor"
	trialLife  = time.Minute
	maxNames   = 1 << 17 // enough to find a node that has one slot
)

// checkAccess tries the real calls, since only an administrator may read an ACL.
func (a *app) checkAccess(ctx context.Context, primary *redis.Client) finding {
	fix := fmt.Sprintf("give the user ~%[1]s* &%[1]s* %s", a.prefix, keys.ACLCommands)
	if primary.Options().DB != 0 {
		fix += " +select"
	}
	err := a.tryTools(ctx, primary)
	if err == nil {
		// A primary that gains a replica is sent WAIT from then on.
		err = primary.Do(ctx, "wait", 0, 1).Err()
	}
	if err != nil {
		return finding{
			Check: "acl", Level: levelUnsafe, Detail: "a trial call failed: " + errorLine(err), Fix: "if that is a denial, " + fix,
		}
	}

	if err := tryChannels(ctx, primary, keys.Namer(a.prefix).Channel()+trialScope); err != nil {
		return finding{Check: "acl", Level: levelWarning, Detail: "channels are denied, so waiters poll: " + errorLine(err), Fix: fix}
	}
	if err := primary.Scan(ctx, 0, keys.Namer(a.prefix).Pattern(keys.Run), 1).Err(); err != nil {
		return finding{
			Check: "acl", Level: levelWarning, Detail: "SCAN failed, so unknown runs and locks cannot be listed: " + errorLine(err), Fix: fix,
		}
	}
	absent := a.prefix + trialScope + onceward.NewID()
	if err := primary.Rename(ctx, absent, absent).Err(); redis.IsPermissionError(err) {
		return finding{Check: "acl", Level: levelWarning, Detail: "RENAME is denied, so large results are sent twice", Fix: fix}
	}
	return finding{Check: "acl", Level: levelOK, Detail: "the user may do all that Onceward needs"}
}

// tryTools talks to primary alone, since each node of a Cluster has its own ACL.
// Do is left out: it works with the same commands, and a trial that was cut short
// would leave an unknown run.
func (a *app) tryTools(ctx context.Context, primary *redis.Client) error {
	c, err := a.newClient(primary)
	if err != nil {
		return err
	}
	defer c.Close()
	tokens, tokenErr := token.New(c, token.Config{TTL: trialLife})
	limit, windowErr := window.New(c, window.Config{Name: trialScope, Limit: 2, Per: trialLife})
	locks, lockErr := lock.New(c, lock.Config{})
	if err := errors.Join(tokenErr, windowErr, lockErr); err != nil {
		return err
	}

	for _, trial := range []func(name string) error{
		func(name string) error {
			key := onceward.Key{Scope: trialScope, ID: name}
			_, firstErr := c.First(ctx, key, trialLife)
			_, statusErr := c.Status(ctx, key)
			return cmp.Or(firstErr, statusErr)
		},
		func(name string) error {
			_, err := tokens.Issue(ctx, token.Owner{Subject: name})
			return err
		},
		func(name string) error {
			_, err := limit.Allow(ctx, name)
			return err
		},
		func(name string) error {
			return locks.TryWith(ctx, trialScope+name, func(ctx context.Context, _ int64) error {
				_, err := locks.Status(ctx, trialScope+name)
				return err
			})
		},
	} {
		if err := withLocalName(trial); err != nil {
			return err
		}
	}
	return nil
}

// withLocalName tries random names until one's keys belong to the node.
func withLocalName(trial func(name string) error) (err error) {
	for range maxNames {
		err = trial("{" + onceward.NewID() + "}")
		if _, elsewhere := redis.IsMovedError(err); !elsewhere {
			break
		}
	}
	return err
}

func tryChannels(ctx context.Context, primary *redis.Client, channel string) error {
	subscription := primary.Subscribe(ctx, channel)
	defer subscription.Close()
	if _, err := subscription.ReceiveTimeout(ctx, primary.Options().ReadTimeout); err != nil {
		return err
	}
	return primary.Publish(ctx, channel, "").Err()
}
