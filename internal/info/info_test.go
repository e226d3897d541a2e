package info_test

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/info"
)

const replication = "# Replication\r\nrole:master\r\nconnected_slaves:3\r\n" +
	"slave0:ip=127.0.0.1,port=7001,state=online,offset=14,lag=0\r\n" +
	"slave1:ip=127.0.0.1,port=7002,state=wait_bgsave,offset=0,lag=0\r\n" +
	"slave2:ip=127.0.0.1,port=7003,state=online,offset=14,lag=1\r\n" +
	"master_replid2:0000\r\nmaster_replid:8c3f\r\n"

func TestReplicationIsRead(t *testing.T) {
	text := info.Text(replication)
	if n := text.OnlineReplicas(); n != 2 {
		t.Errorf("%d replicas are online, want 2", n)
	}
	for name, want := range map[string]string{"role": "master", "master_replid": "8c3f", "replid": "", "slaves": ""} {
		if got := text.Field(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestMayEvictUnlessShownOtherwise(t *testing.T) {
	for fields, want := range map[string]bool{
		"maxmemory:100 maxmemory_policy:noeviction":                   false,
		"maxmemory_policy:noeviction":                                 false,
		"maxmemory_human:0B maxmemory:0 maxmemory_policy:allkeys-lru": false,
		"maxmemory:100 maxmemory_policy:volatile-lru":                 true,
		"maxmemory_policy:volatile-lru":                               true,
		"maxmemory:100":                                               true,
		"used_memory:100":                                             true,
	} {
		if got := info.Text("# Memory\r\n" + strings.ReplaceAll(fields, " ", "\r\n")).MayEvict(); got != want {
			t.Errorf("%s: got %v", fields, got)
		}
	}
}

func FuzzAnyTextIsRead(f *testing.F) {
	f.Add(replication, "role")
	f.Add("# Memory\nmaxmemory:0\nmaxmemory_policy:noeviction", "")
	f.Fuzz(func(t *testing.T, reply, name string) {
		text := info.Text(reply)
		if value := text.Field(name); strings.Contains(value, "\n") || (value != "" && !strings.Contains(reply, "\n"+name+":")) {
			t.Errorf("the field is %q", value)
		}
		if !text.MayEvict() && !strings.Contains(reply, "noeviction") && strings.Trim(text.Field("maxmemory"), "0") != "" {
			t.Error("a server with a limit and no safe policy is taken for safe")
		}
		if text.OnlineReplicas() > strings.Count(reply, "online") {
			t.Error("more replicas are online than are listed")
		}
	})
}
