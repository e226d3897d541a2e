package rig_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

func TestLostReplyMakesPlainSetNXTellTheWinnerFalse(t *testing.T) {
	rig.Slow(t)
	onEveryKind(t, func(t *testing.T, d *rig.Deployment) {
		relay, key := d.Relay(t), d.Prefix+"guard"
		drop := relay.DropReply(rig.Containing(key))
		won, err := relay.Client(t).SetNX(t.Context(), key, "mine", time.Hour).Result()
		drop.Wait(t)
		if stored := d.Admin(t).Get(t.Context(), key).Val(); won || err != nil || stored != "mine" {
			t.Errorf("SETNX = %v, %v and stored %q; want false for the caller who won", won, err, stored)
		}
	})
}

func TestLostReplyMakesGetDelLoseAValidToken(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay, key := d.Relay(t), d.Prefix+"token"
		rdb := relay.Client(t, d.AsAdmin)
		must.OK(t, rdb.Set(t.Context(), key, "valid", time.Hour).Err())
		relay.DropReply(rig.Named("GETDEL"))
		if err := rdb.GetDel(t.Context(), key).Err(); !errors.Is(err, redis.Nil) {
			t.Errorf("GETDEL: got %v, want the token lost", err)
		}
	})
}

func TestLostReplyMakesRedsyncCallAFreeLockTaken(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay, key := d.Relay(t), d.Prefix+"lock"
		relay.DropReply(rig.Containing(key))
		mutex := redsync.New(goredis.NewPool(relay.Client(t, d.AsAdmin))).NewMutex(key, redsync.WithExpiry(time.Hour))
		err := mutex.TryLockContext(t.Context())
		if _, taken := errors.AsType[*redsync.ErrTaken](err); !taken {
			t.Errorf("TryLock: got %v, want ErrTaken", err)
		}
	})
}

func TestDropIsNotSpentOnNoScript(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay, key := d.Relay(t), d.Prefix+"n"
		unseen := redis.NewScript("redis.call('set', KEYS[1], 1 + (redis.call('get', KEYS[1]) or 0), 'px', 60000) return 1 --" + key)
		relay.DropReply(rig.Containing(key))
		must.OK(t, unseen.Run(t.Context(), relay.Client(t), []string{key}).Err())
		if runs := d.Admin(t).Get(t.Context(), key).Val(); runs != "2" {
			t.Errorf("the script ran %s times, want once and once more for the resend", runs)
		}
	})
}

func TestHeldRequestLandsAfterItsClientLeft(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay, key := d.Relay(t), d.Prefix+"late"
		rdb, admin := relay.Client(t), d.Admin(t)
		hold := relay.HoldRequest(rig.Containing(key))
		result := setInBackground(rdb, key)
		hold.Wait(t)
		must.OK(t, rdb.Close())
		if err := <-result; err == nil || admin.Exists(t.Context(), key).Val() != 0 {
			t.Fatal("the held command ran")
		}
		hold.Release(t)
		if admin.Exists(t.Context(), key).Val() != 1 {
			t.Error("the released command did not run")
		}
	})
}

func TestHeldReplyComesOnRelease(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay, key := d.Relay(t), d.Prefix+"slow"
		hold := relay.HoldReply(rig.Containing(key))
		result := setInBackground(relay.Client(t), key)
		hold.Wait(t)
		if d.Admin(t).Exists(t.Context(), key).Val() != 1 || len(result) != 0 {
			t.Error("want the command run and its caller still waiting")
		}
		hold.Release(t)
		must.OK(t, <-result)
	})
}

func TestRelayHangsRefusesAndComesBack(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		relay, key := d.Relay(t), d.Prefix+"k"
		rdb := relay.Client(t, func(o *redis.UniversalOptions) { o.ContextTimeoutEnabled = true })
		must.OK(t, <-setInBackground(rdb, key))
		for name, fault := range map[string]func(){"Hang": relay.Hang, "Refuse": relay.Refuse} {
			fault()
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			if rdb.Get(ctx, key).Err() == nil {
				t.Errorf("a command got through %s", name)
			}
			cancel()
			relay.Restore()
			rig.Eventually(t, "the relay is back", func() bool { return rdb.Get(t.Context(), key).Err() == nil })
		}
	})
}

func TestRelayCountsAndDelaysAPipelineOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, d *rig.Deployment) {
		const delay = 20 * time.Millisecond
		relay, key := d.Relay(t), d.Prefix+"k"
		rdb := relay.Client(t)
		must.OK(t, <-setInBackground(rdb, key))
		relay.Delay(delay)
		before, start := relay.RoundTrips(), time.Now()
		pipe := rdb.Pipeline()
		pipe.Set(t.Context(), key, make([]byte, 1<<20), time.Minute)
		pipe.Get(t.Context(), key)
		_, err := pipe.Exec(t.Context())
		must.OK(t, err)
		if trips, took := relay.RoundTrips()-before, time.Since(start); trips != 1 || took < delay {
			t.Errorf("%d round trips in %v, want one in at least %v", trips, took, delay)
		}
	})
}

func TestProxyStallsAReplicationLink(t *testing.T) {
	primary, replica := rig.Start(t, rig.Single).Servers[0], rig.Start(t, rig.Single).Servers[0]
	proxy := rig.NewProxy(t, primary.Addr)
	replica.Follow(t, proxy.Addr)
	has := func(key string) bool { return replica.Client.Exists(t.Context(), key).Val() == 1 }
	primary.Do(t, "set", "before", 1)
	rig.Eventually(t, "the replica has joined", func() bool { return has("before") })
	proxy.Hang()
	primary.Do(t, "set", "during", 1)
	if acks := primary.Do(t, "wait", 1, 100).Val(); acks != int64(0) || has("during") {
		t.Errorf("a write crossed the stalled link (%v acknowledged)", acks)
	}
	proxy.Restore()
	rig.Eventually(t, "the replica has caught up", func() bool { return has("during") })
}

func setInBackground(rdb redis.UniversalClient, key string) <-chan error {
	result := make(chan error, 1)
	go func() { result <- rdb.Set(context.Background(), key, 1, time.Hour).Err() }()
	return result
}
