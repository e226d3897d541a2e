package main

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/rediserr"
)

// checkAccess reports the verdict of Client.Check, and then tries what Onceward can do without.
// It tries real calls, since only an administrator may read an ACL.
func (a *app) checkAccess(ctx context.Context, primary *redis.Client, verdict error) finding {
	fix := fmt.Sprintf("give the user ~%[1]s* &%[1]s* %s", a.prefix, keys.ACLCommands)
	if primary.Options().DB != 0 {
		fix += " +select"
	}
	warning := func(detail string) finding {
		return finding{Check: "acl", Level: levelWarning, Detail: detail, Fix: fix}
	}
	names := keys.Namer(a.prefix)
	absent := names.Marker(0) + onceward.NewID()
	if verdict != nil {
		return finding{Check: "acl", Level: levelUnsafe, Detail: "a trial call failed: " + errorLine(verdict), Fix: "if that is a denial, " + fix}
	}
	if err := tryChannels(ctx, primary, names.Channel()+"doctor"); err != nil {
		return warning("channels are denied, so waiters poll: " + errorLine(err))
	}
	if err := primary.Scan(ctx, 0, names.Pattern(keys.Run), 1).Err(); err != nil {
		return warning("SCAN failed, so locks cannot be listed: " + errorLine(err))
	}
	if rediserr.Of(primary.Rename(ctx, absent, absent).Err()) == rediserr.Denied {
		return warning("RENAME is denied, so large results are sent twice")
	}
	return finding{Check: "acl", Level: levelOK, Detail: "the user may do all that Onceward needs"}
}

func tryChannels(ctx context.Context, primary *redis.Client, channel string) error {
	subscription := primary.Subscribe(ctx, channel)
	defer subscription.Close()
	if _, err := subscription.ReceiveTimeout(ctx, primary.Options().ReadTimeout); err != nil {
		return err
	}
	return primary.Publish(ctx, channel, "").Err()
}
