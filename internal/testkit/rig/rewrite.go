package rig

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A Rewrite answers a command, whose words it is given in lower case, in a server's place.
// ask passes the command on, and returns the server's reply. Replies are RESP.
type Rewrite func(words []string, ask func() []byte) (reply []byte)

// Rewriting is the [Tweak] that puts rewrite between a client and each of its servers,
// to imitate a managed service or to break a rule on purpose. It sends one command at a time.
func Rewriting(rewrite Rewrite) Tweak {
	return func(o *redis.UniversalOptions) {
		dial := o.Dialer
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			server, err := dial(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			near, far, err := socketPair()
			if err != nil {
				return nil, errors.Join(err, server.Close())
			}
			go rewriteEach(far, server, rewrite)
			return divertedConn{near, server.RemoteAddr()}, nil
		}
	}
}

func rewriteEach(client, server net.Conn, rewrite Rewrite) {
	defer client.Close()
	defer server.Close()
	requests, replies := bufio.NewReader(client), bufio.NewReader(server)
	for {
		command, err := appendValue(nil, requests)
		if err != nil {
			return
		}
		var words []string
		for i, line := range strings.SplitN(string(command), "\r\n", 7) { // the count, then a length before each word
			if i == 2 || i == 4 {
				words = append(words, strings.ToLower(line))
			}
		}
		if words[0] == "subscribe" { // from here on the server speaks unasked
			go func() { _, _ = io.Copy(client, replies); _ = client.Close() }()
			_, _ = io.Copy(server, io.MultiReader(bytes.NewReader(command), requests))
			return
		}
		reply := rewrite(words, func() (reply []byte) {
			if _, err = server.Write(command); err == nil {
				reply, err = appendValue(nil, replies)
			}
			return reply
		})
		if err != nil {
			return
		}
		if _, err := client.Write(reply); err != nil {
			return
		}
	}
}

// Answering is the Rewrite that gives one reply to every command of a name.
func Answering(name, reply string) Rewrite {
	return func(words []string, ask func() []byte) []byte {
		if words[0] == name {
			return []byte(reply + "\r\n")
		}
		return ask()
	}
}

// EditingInfo is the Rewrite that replaces what a pattern matches in INFO.
func EditingInfo(pattern, replacement string) Rewrite {
	matcher := regexp.MustCompile(pattern)
	return func(words []string, ask func() []byte) []byte {
		reply := ask()
		if words[0] != "info" || len(reply) == 0 || reply[0] == '-' {
			return reply
		}
		_, text, _ := strings.Cut(strings.TrimSuffix(string(reply), "\r\n"), "\r\n")
		text = matcher.ReplaceAllString(strings.TrimPrefix(text, "txt:"), replacement)
		return fmt.Appendf(nil, "$%d\r\n%s\r\n", len(text), text)
	}
}
