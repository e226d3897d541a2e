package keys

import (
	"encoding/hex"
	"strconv"
	"strings"
)

// FlowShards is how many slots the unfinished flows are spread over. It is part of the stored format.
const FlowShards = 8

var slashEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// FlowID is the ID in the key of a flow's record. A flow's name has no slash.
func FlowID(flow, id string) string { return flow + "/" + id }

// StepID is the ID in the key of a step's record. It has the flow's input in it, so
// that a step never answers for a later flow that has the same key and other input.
func StepID(flowID, step string, input []byte) string {
	return flowID + "/" + slashEscaper.Replace(step) + "@" + hex.EncodeToString(input[:8])
}

// FlowOfStep returns the flowID that was given to StepID.
func FlowOfStep(stepID string) string { return stepID[:max(strings.LastIndexByte(stepID, '/'), 0)] }

// FlowIndex names the sorted sets of one shard's unfinished flows.
type FlowIndex struct {
	Due   string // of one name, by when Recover is to look at each
	Retry string // the same, for those that Recover has tried already
	All   string // of every name, by when each began
}

// ForFlows names a shard's index of the flows called flow.
func (n Namer) ForFlows(flow string, shard int) FlowIndex {
	start := n.shard(shard)
	return FlowIndex{Due: start + "due:" + flow, Retry: start + "retry:" + flow, All: start + "all"}
}

func (n Namer) shard(number int) string {
	return string(n) + string(ledger) + "{" + strconv.Itoa(number) + "}"
}

// LedgerKeys are the keys behind one unfinished flow, all in one Cluster slot.
type LedgerKeys struct {
	Ledger, Steps string
	FlowIndex
	Member string // the flow, in its index
}

// ForLedger names the keys of a flow.
func (n Namer) ForLedger(flow, scope, id string) LedgerKeys {
	member := Namer("").Key("", scope, FlowID(flow, id))
	shard := Slot([]byte(strings.ReplaceAll(member, "{", ""))) % FlowShards
	return LedgerKeys{n.shard(shard) + "of:" + member, n.shard(shard) + "steps:" + member, n.ForFlows(flow, shard), member}
}

// Params are what a script on the ledger takes.
func (k LedgerKeys) Params(args ...string) []string {
	return append([]string{k.Ledger, k.Steps, k.Due, k.Retry, k.All, k.Member}, args...)
}

// ParseMember is the inverse of ForLedger's Member.
func ParseMember(member string) (flow, scope, id string) {
	scope, flowID, _ := Namer("").Parse("", member)
	flow, id, _ = strings.Cut(flowID, "/")
	return flow, scope, id
}
