// Package attemptid makes the IDs by which a script tells a resend of a call from another call.
package attemptid

import "crypto/rand"

// Len is the length of an ID, which the scripts rely on.
const Len = 12

// New returns a random ID.
func New() (id [Len]byte) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}
