package lua

// The record's state machine, behind Do and tokens.
var (
	RecordIssue   = load("record_issue", Grant, Shape{Keys: 2, Settings: 2}, "tombstones", "record")
	RecordUnissue = load("record_unissue", Update, Shape{Keys: 2}, "tombstones", "record")
	RecordClaim   = load("record_claim", Grant, Shape{Keys: 1, Args: 1, Settings: 5}, "tombstones", "record").with(plainRecord)
	RecordRenew   = load("record_renew", Update, Shape{Keys: 1, Args: 2, Settings: 2}, "tombstones", "record")
	RecordFinish  = load("record_finish", Update, Shape{Keys: 1, Args: 1, Settings: 1}, "tombstones", "record", "finish")
	RecordDoubt   = load("record_doubt", Update, Shape{Keys: 1, Args: 3, Settings: 1}, "tombstones", "record")
	RecordRelease = load("record_release", Update, Shape{Keys: 1, Args: 2, Settings: 3}, "tombstones", "record")
	RecordResolve = load("record_resolve", Update, Shape{Keys: 1, Args: 4, Settings: 1}, "tombstones", "record")
	RecordErase   = load("record_erase", Update, Shape{Keys: 1, Settings: 1}, "tombstones", "record")
	RecordStatus  = load("record_status", Unreplicated, Shape{Keys: 1, Settings: 1}, "tombstones", "record")

	RecordFinishStaged = load("record_finish_staged", Update, Shape{Keys: 2, Args: 1, Settings: 1}, "tombstones", "record", "finish")
)
