package lua

// The record's state machine, behind Do and tokens.
var (
	RecordIssue   = load("record_issue", Grant, 2, 2, "marks", "record")
	RecordClaim   = load("record_claim", Grant, 1, 4, "marks", "record")
	RecordRenew   = load("record_renew", Upkeep, 1, 3, "marks", "record")
	RecordFinish  = load("record_finish", Upkeep, 1, 2, "marks", "record")
	RecordDoubt   = load("record_doubt", Upkeep, 1, 2, "marks", "record")
	RecordRelease = load("record_release", Upkeep, 1, 2, "marks", "record")
	RecordResolve = load("record_resolve", Upkeep, 1, 3, "marks", "record")
	RecordStatus  = load("record_status", Prompt, 1, 1, "marks", "record")
)
