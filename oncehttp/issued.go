package oncehttp

import (
	"bytes"
	"strings"
	"sync"
)

// issuedTokens are those that a protected handler put in its page before its outcome was known. If the request's own
// token were released beside them, one form would have two live tokens, and the back button could act again.
type issuedTokens struct {
	mu     sync.Mutex
	tokens []string
}

func (i *issuedTokens) add(token string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.tokens = append(i.tokens, token)
}

// takeBack puts the request's own token in their place. It reports false if the page has left or is compressed: the
// request's token must then stay spent.
func (i *issuedTokens) takeBack(rec *recorder, own string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	const encoding = "Content-Encoding"
	if len(i.tokens) > 0 && (rec.passing || rec.Header().Get(encoding) != rec.client.Header().Get(encoding)) {
		return false
	}
	for _, token := range i.tokens {
		// Tokens have one length, so a Content-Length stays right.
		rec.body = bytes.ReplaceAll(rec.body, []byte(token), []byte(strings.TrimSpace(own)))
	}
	return true
}
