// Package adapter is for those who put Onceward behind a protocol, as oncehttp and oncegrpc do. It has what all such
// adapters must agree on: which keys a client may choose, how they are kept apart from the service's own, which
// options are the user's to set, and the pace of a client's retries.
package adapter

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/onceward/onceward"
)

// MaxKeyLength is the most characters that a client's key may have.
const MaxKeyLength = 255

// maxCaller leaves room in a key's scope for the protocol.
const maxCaller = 1000

// These texts go back to the client, so none of them repeats the key.
var (
	errKeyEmpty   = errors.New("the key is empty")
	errKeyTooLong = fmt.Errorf("the key is longer than %d characters", MaxKeyLength)
	errKeyControl = errors.New("the key holds a control character")
	errTwoKeys    = errors.New("the request carries two different keys")

	errCallerTooLong = fmt.Errorf("the sender's name is longer than %d bytes", maxCaller)
)

// CheckKey says what is wrong with a key that a client sent, if anything.
func CheckKey(key string) error {
	switch {
	case key == "":
		return errKeyEmpty
	case utf8.RuneCountInString(key) > MaxKeyLength:
		return errKeyTooLong
	case strings.ContainsFunc(key, unicode.IsControl):
		return errKeyControl
	}
	return nil
}

// OneKey returns the key of a request that may carry it several times, or "" if it carries none.
func OneKey(keys []string) (string, error) {
	if len(keys) == 0 {
		return "", nil
	}
	for _, key := range keys[1:] {
		if key != keys[0] {
			return "", errTwoKeys
		}
	}
	if err := CheckKey(keys[0]); err != nil {
		return "", err
	}
	return keys[0], nil
}

// CheckCaller refuses a name that is too long for a scope. It often comes from a cookie or a field, so the client is
// at fault.
func CheckCaller(name string) error {
	if len(name) > maxCaller {
		return errCallerTooLong
	}
	return nil
}

// Key is the key under which a caller's request is stored. Clients choose the ID, so without the protocol in front of
// the scope one could send, and so use up, a key that the service passes to Do itself.
func Key(protocol, caller, id string) onceward.Key {
	return onceward.Key{Scope: protocol + ":" + caller, ID: id}
}
