package record

import (
	"strings"

	"github.com/onceward/onceward/internal/result"
	"github.com/onceward/onceward/lua"
)

// About is what a record says of its run, for whoever finds it in doubt. It is stored as
// a list of the instance and, sealed, a list of the note and the cause.
type About struct{ Instance, Note, Cause string }

const (
	kindAbout = 'a'
	maxNote   = 256
	maxCause  = 1 << 10
)

func (a About) encode(keyring *result.Keyring, key string) string {
	if a == (About{}) {
		return ""
	}
	stored := lua.AppendItem(make([]byte, 0, 128), a.Instance)
	if a.Note == "" && a.Cause == "" {
		return string(stored)
	}
	private := lua.AppendItem(lua.AppendItem(nil, shorten(a.Note, maxNote)), shorten(a.Cause, maxCause))
	return string(lua.AppendItem(stored, keyring.Seal(key, result.Outcome{Kind: kindAbout, Body: private}).String()))
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// About returns what the record at key says of a run that is under way or in doubt.
func (seen Seen) About(keyring *result.Keyring, key string) (a About) {
	items := append(lua.Items(seen.about), "", "")
	a.Instance = items[0]
	private, opened := strings.CutPrefix(keyring.Open(key, items[1]), string(kindAbout))
	if opened {
		items := append(lua.Items(private), "", "")
		a.Note, a.Cause = items[0], items[1]
	}
	switch {
	case a.Cause != "" || seen.State != Unknown:
	case a.Instance == "":
		a.Cause = "not recorded"
	case !opened && private != "":
		a.Cause = "sealed, and none of the encryption keys opens it"
	default:
		a.Cause = "its lease ran out: the process died, or lost touch with Redis"
	}
	return a
}
