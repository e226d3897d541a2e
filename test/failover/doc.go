// Package failover tests Onceward through one upheaval at a time: a failover,
// a resharding, a Redis that hangs. Package faultrun mixes them at random.
package failover
