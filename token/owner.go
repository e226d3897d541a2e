package token

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/check"
)

const tokenLen = 26 // of base32, as rand.Text writes it

// An Owner is who a token is for, and what for.
type Owner struct {
	Subject string // a user, or a guest's cookie; may not be empty
	Purpose string // such as "checkout"; may be empty
}

// Key returns the key of a token's record, which is what a reconcile hook and
// [Store.UnknownRuns] report. It gives away neither the token nor the owner, so
// it can be logged or stored with the effect. Space around a token is ignored.
func (o Owner) Key(token string) (onceward.Key, error) {
	if err := cmp.Or(check.Name("the owner's Subject", o.Subject), check.Length("the owner's Purpose", o.Purpose)); err != nil {
		return onceward.Key{}, err
	}
	token = strings.TrimSpace(token)
	if len(token) != tokenLen || strings.ContainsFunc(token, notBase32) {
		return onceward.Key{}, ErrInvalid
	}

	// The owner is part of the hash, so for anybody else the token does not exist.
	text := binary.AppendUvarint(make([]byte, 0, 128), uint64(len(o.Subject)))
	text = append(text, o.Subject...)
	subject := sha256.Sum256(text)
	whole := sha256.Sum256(append(append(text, token...), o.Purpose...))

	// The braces put a subject's tokens in one slot with their count.
	name := base64.RawURLEncoding.AppendEncode(append(text[:0], '{'), subject[:9])
	name = append(name, '}')
	scopeLen := len(name)
	both := string(base64.RawURLEncoding.AppendEncode(name, whole[:18]))
	return onceward.Key{Scope: both[:scopeLen], ID: both[scopeLen:]}, nil
}

// Scope is the Scope of the keys of all the Subject's tokens, for [onceward.Client.Erase].
func (o Owner) Scope() (string, error) {
	key, err := o.Key(strings.Repeat("A", tokenLen))
	return key.Scope, err
}

func notBase32(r rune) bool { return (r < 'A' || r > 'Z') && (r < '2' || r > '7') }
