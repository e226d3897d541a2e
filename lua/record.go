package lua

// The record's state machine, behind Do and tokens.
var (
	RecordIssue   = load("record_issue", Grant, Shape{Keys: 2, Settings: 2}, "marks", "record")
	RecordUnissue = load("record_unissue", Upkeep, Shape{Keys: 2}, "marks", "record")
	RecordClaim   = load("record_claim", Grant, Shape{Keys: 1, Args: 1, Settings: 4}, "marks", "record")
	RecordRenew   = load("record_renew", Upkeep, Shape{Keys: 1, Args: 1, Settings: 2}, "marks", "record")
	RecordFinish  = load("record_finish", Upkeep, Shape{Keys: 1, Args: 1, Settings: 1}, "marks", "record", "finish")
	RecordDoubt   = load("record_doubt", Upkeep, Shape{Keys: 1, Args: 2, Settings: 1}, "marks", "record")
	RecordRelease = load("record_release", Upkeep, Shape{Keys: 1, Args: 2, Settings: 2}, "marks", "record")
	RecordResolve = load("record_resolve", Upkeep, Shape{Keys: 1, Args: 3, Settings: 1}, "marks", "record")
	RecordStatus  = load("record_status", Prompt, Shape{Keys: 1, Settings: 1}, "marks", "record")

	RecordFinishParcel = load("record_finish_parcel", Upkeep, Shape{Keys: 2, Args: 1, Settings: 1}, "marks", "record", "finish")
)
