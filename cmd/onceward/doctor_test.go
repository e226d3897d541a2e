package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/info"
	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// wantDiagnosis wants exactly these findings that are not ok, each as "level check".
func (o operator) wantDiagnosis(want ...string) diagnosis {
	o.Helper()
	p := o.try("doctor", "--json")
	if p.code == exitFailed {
		o.Fatal(p.stderr)
	}
	d := decode[diagnosis](p)[0]
	var got []string
	for _, f := range d.Findings {
		if f.Level != levelOK {
			got = append(got, string(f.Level)+" "+f.Check)
		}
		if (f.Fix == "") != (f.Level == levelOK) {
			o.Errorf("the fix does not suit %+v", f)
		}
	}
	slices.Sort(got)
	unsafe := len(want) > 0 && strings.HasPrefix(want[0], "unsafe")
	if !slices.Equal(got, want) || d.Safe == unsafe || (p.code == exitUnsafe) != unsafe {
		o.Errorf("exit code %d with %q, want %q:\n%s", p.code, got, want, p.stdout)
	}
	return d
}

func TestDoctorFollowsAServerFromUnsafeToSafe(t *testing.T) {
	d := rig.Start(t, rig.Single, rig.Args("--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru"))
	o, server := operate(t, d), d.Servers[0]
	o.wantDiagnosis("unsafe eviction", "unsafe persistence", "warning replicas")
	o.wantText(o.try("doctor").stdout, server.Addr, "volatile-lru", "fix: CONFIG SET maxmemory-policy noeviction", "2 problems")

	server.Do(t, "config", "set", "appendonly", "yes")
	server.Do(t, "config", "set", "maxmemory", "0")
	o.wantDiagnosis("warning eviction", "warning replicas")
	server.Do(t, "config", "set", "maxmemory-policy", "noeviction")
	o.wantText(o.run("doctor").stdout, "Safe to rely on, with 1 warning.", "appendfsync")

	d.CheckExpiry(t)
	o.wantText(o.run("unknown").stderr, "0 unknown runs")
}

func TestDoctorSeesSentinelsReplica(t *testing.T) {
	operate(t, rig.Shared(t, rig.Sentinel)).wantDiagnosis("warning persistence")
}

func TestDoctorFindsTheOneBadNodeOfACluster(t *testing.T) {
	d := rig.Start(t, rig.Cluster, rig.Args("--appendonly", "yes"))
	o, alone := operate(t, d), slices.Repeat([]string{"warning replicas"}, 3)
	o.wantDiagnosis(alone...)

	d.Servers[2].Do(t, "config", "set", "maxmemory", "100mb")
	d.Servers[2].Do(t, "config", "set", "maxmemory-policy", "allkeys-lru")
	d.Servers[1].Do(t, "acl", "setuser", "default", "-zcount")
	blamed := map[string]string{"eviction": d.Servers[2].Addr, "acl": d.Servers[1].Addr}
	for _, f := range o.wantDiagnosis(append([]string{"unsafe acl", "unsafe eviction"}, alone...)...).Findings {
		if f.Level == levelUnsafe && f.Server != blamed[f.Check] {
			t.Errorf("the wrong server is blamed: %+v", f)
		}
	}

	d.Servers[2].Kill()
	o.wantDiagnosis("unsafe acl", "unsafe connection", "warning replicas", "warning replicas")
}

func TestDoctorTriesTheUsersACLOverTLS(t *testing.T) {
	d := rig.Start(t, rig.Secure, rig.Args("--appendonly", "yes"))
	o, server := operate(t, d), d.Servers[0]
	o.env["REDIS_URL"] = "rediss://operator:secret@" + server.Addr
	grant := func(rules string) {
		args := []any{"acl", "setuser", "operator", "reset", "resetchannels", "on", ">secret"}
		for rule := range strings.FieldsSeq("~" + d.Prefix + "* &" + d.Prefix + "* " + keys.ACLCommands + " " + rules) {
			args = append(args, rule)
		}
		server.Do(t, args...)
	}
	grant("")
	o.fails("certificate", "doctor")
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	must.Do(os.WriteFile(caFile, d.CA, 0o600))
	o.flags = []string{"--cacert", caFile}
	o.wantDiagnosis("warning replicas")

	for _, denial := range []string{"-info", "-evalsha", "-time", "-wait", "-set", "-incr", "resetkeys ~other:*"} {
		grant(denial)
		if denial == "-info" {
			o.wantDiagnosis("unsafe acl")
		} else {
			o.wantDiagnosis("unsafe acl", "warning replicas")
		}
	}
	for _, denial := range []string{"resetchannels", "-rename", "-scan"} {
		grant(denial)
		o.wantDiagnosis("warning acl", "warning replicas")
	}
	o.wantText(o.run("doctor").stdout, strings.ReplaceAll(rig.ACL, "onceward:", d.Prefix))
}

func TestChecksOnServersThatCannotBeStartedHere(t *testing.T) {
	for _, test := range []struct {
		check func(info.Text) finding
		info  string
		want  level
	}{
		{checkVersion, "redis_version:6.0.20", levelUnsafe},
		{checkVersion, "redis_version:5.9.0", levelUnsafe},
		{checkVersion, "redis_version:6.2.0", levelOK},
		{checkVersion, "redis_version:10.0.0", levelOK},
		{checkVersion, "", levelWarning},
		{checkEviction, "", levelUnsafe},
		{checkEviction, "used_memory:95 maxmemory:100 maxmemory_policy:noeviction", levelWarning},
		{checkEviction, "used_memory:50 maxmemory:100 maxmemory_policy:noeviction", levelOK},
		{checkPersistence, "aof_enabled:1 aof_last_write_status:err", levelUnsafe},
		{func(text info.Text) finding { return checkReplicas(text, false) }, "slave0:ip=a,port=1,state=wait_bgsave", levelWarning},
	} {
		if f := test.check(info.Text("# Section\r\n" + strings.ReplaceAll(test.info, " ", "\r\n"))); f.Level != test.want {
			t.Errorf("%q gives %+v, want %s", test.info, f, test.want)
		}
	}
}

func TestDoctorTellsOfARestartThatMayHaveLostWrites(t *testing.T) {
	d := rig.Start(t, rig.Single)
	o := operate(t, d)
	must.OK(t, o.service.Check(t.Context()))
	d.Servers[0].Restart(t)
	must.OK(t, o.service.Check(t.Context()))
	o.wantDiagnosis("unsafe persistence", "warning data loss", "warning replicas")
}
