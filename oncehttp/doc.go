// Package oncehttp makes HTTP requests safe to repeat, from the button to the handler.
//
// [Idempotency] runs a handler once for each Idempotency-Key and gives every retry the first response. [Tokens] does
// the same for forms, with one-time tokens. [Window] refuses a caller who repeats too soon. On the other side,
// [Script] serves a small script for browsers, and [Transport] retries for Go clients.
package oncehttp
