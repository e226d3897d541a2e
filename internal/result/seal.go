package result

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/onceward/onceward/internal/errs"
)

// A sealed outcome is "s", a salt, a nonce, and the AES-GCM of the outcome's body and then its kind.
// The AES key is derived from the user's key and the salt. Each Keyring draws its own salt and counts its
// nonces, so a key does not wear out as it would after 2^32 random ones.
const (
	kindSealed = 's'
	saltLen    = 16
	nonceLen   = 12
)

// A Keyring seals outcomes with its first key, and opens them with any. The nil Keyring seals nothing.
type Keyring struct {
	keys   [][]byte
	salt   []byte
	aead   cipher.AEAD
	sealed atomic.Uint64
}

// NewKeyring returns nil if there are no keys.
func NewKeyring(keys [][]byte) (*Keyring, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	k := &Keyring{salt: make([]byte, saltLen)}
	for i, key := range keys {
		if len(key) != 16 && len(key) != 24 && len(key) != 32 {
			return nil, errs.Invalid("Config.EncryptionKeys[%d] has %d bytes, and must have 16, 24 or 32", i, len(key))
		}
		k.keys = append(k.keys, slices.Clone(key))
	}
	_, _ = rand.Read(k.salt) // never fails
	var err error
	k.aead, err = derive(keys[0], k.salt)
	return k, err
}

func derive(key, salt []byte) (cipher.AEAD, error) {
	derived, err := hkdf.Key(sha256.New, key, salt, "onceward", len(key))
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

// Seal returns o in a form that opens only for the record called name.
func (k *Keyring) Seal(name string, o Outcome) Outcome {
	if k == nil {
		return o
	}
	const head = saltLen + nonceLen
	body := make([]byte, head, head+len(o.Body)+1+k.aead.Overhead())
	copy(body, k.salt)
	// The random part is for a process that is restored twice from one snapshot.
	_, _ = rand.Read(body[saltLen : head-8])
	binary.BigEndian.PutUint64(body[head-8:], k.sealed.Add(1))
	plain := append(append(body[head:], o.Body...), o.Kind)
	return Outcome{kindSealed, k.aead.Seal(body, body[saltLen:], plain, []byte(name))}
}

// Open undoes Seal. What is not sealed, or does not open, is returned as it is.
func (k *Keyring) Open(name, stored string) string {
	if k == nil || len(stored) < 1+saltLen+nonceLen || stored[0] != kindSealed {
		return stored
	}
	sealed := []byte(stored[1:])
	salt, nonce, text := sealed[:saltLen], sealed[saltLen:][:nonceLen], sealed[saltLen+nonceLen:]
	for _, key := range k.keys {
		aead := k.aead
		if !slices.Equal(salt, k.salt) {
			aead, _ = derive(key, salt) // as it could in NewKeyring
		}
		if plain, err := aead.Open(nil, nonce, text, []byte(name)); err == nil && len(plain) > 0 {
			return Outcome{plain[len(plain)-1], plain[:len(plain)-1]}.String()
		}
	}
	return stored
}
