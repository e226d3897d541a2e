// Package observe is the hook through which Onceward reports what it does.
//
// Set an [Observer] in onceward.Config; package onceotel has one for
// OpenTelemetry. No key, token or result ever passes through it.
package observe

import (
	"context"
	"time"
)

// An Observer is called from many goroutines at once, on the callers' path, so
// it must be quick.
type Observer interface {
	// Call marks the start of a call. The returned context reaches the user's
	// function, and end is called once, when the call returns.
	Call(ctx context.Context, op Operation) (_ context.Context, end func(Outcome))

	// Event reports something that belongs to no single call.
	Event(Event)
}

// An Operation names a call.
type Operation string

// The operations.
const (
	First        Operation = "first"
	FirstEach    Operation = "first_each"
	Forget       Operation = "forget"
	Do           Operation = "do"
	Status       Operation = "status"
	Resolve      Operation = "resolve"
	Erase        Operation = "erase"
	TokenIssue   Operation = "token.issue"
	TokenConsume Operation = "token.consume"
	TokenDo      Operation = "token.do"
	WindowAllow  Operation = "window.allow"
	WindowPeek   Operation = "window.peek"
	WindowReset  Operation = "window.reset"
	Lock         Operation = "lock" // lasts as long as the wait, not the hold
	TryLock      Operation = "try_lock"
	Unlock       Operation = "unlock"
	LockRevoke   Operation = "lock.revoke"
	LockStatus   Operation = "lock.status"
)

// An Outcome says how a call ended.
type Outcome string

// The outcomes.
const (
	OK          Outcome = "ok"          // first, allowed, granted or done
	Refused     Outcome = "refused"     // a repeat, a spent token, a full window or a held lock
	Ran         Outcome = "ran"         // the function ran and gave its answer
	Replayed    Outcome = "replayed"    // an earlier run's answer was returned
	Reconciled  Outcome = "reconciled"  // the reconcile hook found the answer
	NotDone     Outcome = "not_done"    // the function did nothing, and the key is free again
	InProgress  Outcome = "in_progress" // another run did not end within the wait
	Mismatch    Outcome = "mismatch"    // the key was used with other input
	Unknown     Outcome = "unknown"     // this run or an earlier one is in doubt
	ResultLost  Outcome = "result_lost" // an earlier run's answer cannot be replayed
	Unavailable Outcome = "unavailable" // Redis did not answer
	Failed      Outcome = "failed"      // anything else, such as bad input
)

// An Event is something that happened outside any single call.
type Event struct {
	Kind     EventKind
	Size     int           // BatchSent: the operations in the batch
	Duration time.Duration // BatchSent: the round trip
}

// An EventKind says what an [Event] reports.
type EventKind string

// The kinds of event.
const (
	BatchSent     EventKind = "batch_sent"
	RunLeaseLost  EventKind = "run_lease_lost"
	LockLeaseLost EventKind = "lock_lease_lost"
	PrimaryAlone  EventKind = "primary_alone"  // a primary grants with no replica online
	ReplicaOnline EventKind = "replica_online" // grants wait for a replica
	DataLost      EventKind = "data_lost"      // a server has restarted or failed over, and may have lost writes
	Flushed       EventKind = "flushed"        // a server's keys have been deleted
	Evicted       EventKind = "evicted"        // a server is evicting keys
	FlowExpired   EventKind = "flow_expired"   // a flow reached its deadline unfinished
	FailedOpen    EventKind = "failed_open"    // Redis did not answer, and a request ran unprotected
)
