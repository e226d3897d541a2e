package call

import "crypto/rand"

// AttemptLen is the length of an attempt ID, which the scripts rely on.
const AttemptLen = 12

// NewAttempt returns the ID by which a script tells a resend from a rival.
func NewAttempt() (id [AttemptLen]byte) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}
