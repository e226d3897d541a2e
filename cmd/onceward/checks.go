package main

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/info"
)

func checkVersion(text info.Text) finding {
	version := text.Field("redis_version")
	f := finding{Check: "version", Level: levelOK, Detail: "Redis " + version}
	if valkey := text.Field("valkey_version"); valkey != "" {
		f.Detail = "Valkey " + valkey
	}

	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		f.Level, f.Detail, f.Fix = levelWarning, "the server does not tell its version", "make sure that it is Redis 6.2 or later"
	} else if major < 6 || (major == 6 && minor < 2) {
		f.Level, f.Fix = levelUnsafe, "upgrade to Redis 6.2 or later"
	}
	return f
}

func checkEviction(text info.Text) finding {
	const fix = "CONFIG SET maxmemory-policy noeviction, and the same in redis.conf or your provider's settings"
	policy := "maxmemory-policy is " + cmp.Or(text.Field("maxmemory_policy"), "hidden")
	limit, _ := strconv.ParseFloat(text.Field("maxmemory"), 64)
	used, _ := strconv.ParseFloat(text.Field("used_memory"), 64)

	f := finding{Check: "eviction", Level: levelOK, Detail: policy}
	switch {
	case text.MayEvict():
		f.Level, f.Detail, f.Fix = levelUnsafe, policy+", so a record can be dropped and its action happen again", fix
	case text.Field("maxmemory_policy") != "noeviction":
		f.Level, f.Detail, f.Fix = levelWarning, policy+", which starts to drop records once maxmemory is set", fix
	case limit > 0 && used > 0.9*limit:
		f.Level, f.Fix = levelWarning, "raise maxmemory, or shorten Config.Retention"
		f.Detail = fmt.Sprintf("%.0f%% of maxmemory is used, and a full server refuses every new action", 100*used/limit)
	}
	return f
}

// Snapshots do not count: a restart forgets every grant since the last one.
func checkPersistence(text info.Text) finding {
	f := finding{Check: "persistence", Fix: "CONFIG SET appendonly yes, and the same in redis.conf"}
	switch appends := text.Field("aof_enabled") == "1"; {
	case appends && text.Field("aof_last_write_status") == "err":
		f.Level, f.Detail, f.Fix = levelUnsafe, "the append-only file cannot be written", "free its disk; the server's log has the cause"
	case appends:
		f.Level, f.Detail, f.Fix = levelOK, "the append-only file is on", ""
	case text.OnlineReplicas() > 0:
		f.Level, f.Detail = levelWarning, "the append-only file is off: a primary that restarts before it is failed over makes its replicas forget too"
	default:
		f.Level, f.Detail = levelUnsafe, "the append-only file is off and there is no replica, so a restart lets actions happen again"
	}
	return f
}

func checkReplicas(text info.Text, alone bool) finding {
	if online := text.OnlineReplicas(); online > 0 && !alone {
		return finding{Check: "replicas", Level: levelOK, Detail: count(online, "replica") + " online"}
	}
	return finding{
		Check: "replicas", Level: levelWarning, Detail: "none can confirm a write, so a grant counts once this machine has it",
		Fix: "check that appendfsync is always, or a crash forgets the last grants; " +
			"or add a replica, and set Config.MinReplicas to refuse to work without one",
	}
}

func checkLoss(at time.Time) finding {
	if at.IsZero() {
		return finding{Check: "data loss", Level: levelOK, Detail: "no Client has noticed any lately"}
	}
	return finding{
		Check: "data loss", Level: levelWarning,
		Detail: "it restarted or failed over at " + at.UTC().Format(time.RFC3339) + ", and may have lost writes; earlier tokens are invalid",
		Fix:    "look for actions that were repeated since; an append-only file and a replica make this rare",
	}
}
