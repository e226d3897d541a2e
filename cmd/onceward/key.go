package main

import (
	"encoding/hex"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
)

// A keyRef names a record, in the same way in the output and on the command line.
type keyRef struct {
	Token bool   `json:"token,omitempty"`
	Step  bool   `json:"step,omitempty"`
	Hex   bool   `json:"hex,omitempty"` // an argument cannot hold a NUL, nor JSON a byte that is not text
	Scope string `json:"scope"`
	ID    string `json:"id"`

	Attempt string `json:"attempt,omitempty"` // the one that was in doubt when the key was shown
}

func refTo(key onceward.Key, attempt string) keyRef {
	r := keyRef{Token: key.Kind == onceward.TokenKind, Step: key.Kind == onceward.StepKind, Attempt: attempt, Scope: key.Scope, ID: key.ID}
	if !printable(key.Scope) || !printable(key.ID) {
		r.Hex, r.Scope, r.ID = true, hex.EncodeToString([]byte(key.Scope)), hex.EncodeToString([]byte(key.ID))
	}
	return r
}

func (r *keyRef) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	r.addScopeFlags(cmd)
	flags.BoolVar(&r.Step, "step", false, "the key is that of a flow's step, as 'unknown' lists it")
	flags.BoolVar(&r.Token, "token", false, "the key is that of a token's record, as 'unknown' lists it")
	flags.StringVar(&r.Attempt, "attempt", "", "the attempt in doubt, as 'unknown' or 'status' showed it")
}

func (r *keyRef) addScopeFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&r.Scope, "scope", "", "the key's scope")
	cmd.Flags().BoolVar(&r.Hex, "hex", false, "the scope and the ID are in hexadecimal")
}

// find returns the key that r and id name.
func (r keyRef) find(id string) (onceward.Key, error) {
	key := onceward.Key{Scope: r.Scope, ID: id}
	if r.Hex {
		scope, scopeErr := hex.DecodeString(key.Scope)
		id, idErr := hex.DecodeString(key.ID)
		if scopeErr != nil || idErr != nil {
			return key, errors.New("with --hex, the scope and the ID must be pairs of hexadecimal digits")
		}
		key = onceward.Key{Scope: string(scope), ID: string(id)}
	}
	if r.Token {
		key.Kind = onceward.TokenKind
	} else if r.Step {
		key.Kind = onceward.StepKind
	}
	return key, nil
}

// String is the arguments with which status and resolve find the record.
func (r keyRef) String() string {
	var words []string
	if r.Token {
		words = append(words, "--token")
	}
	if r.Step {
		words = append(words, "--step")
	}
	if r.Hex {
		words = append(words, "--hex")
	}
	if r.Attempt != "" {
		words = append(words, "--attempt", r.Attempt)
	}
	if r.Scope != "" {
		words = append(words, "--scope", shellWord(r.Scope))
	}
	if strings.HasPrefix(r.ID, "-") {
		words = append(words, "--")
	}
	return strings.Join(append(words, shellWord(r.ID)), " ")
}
