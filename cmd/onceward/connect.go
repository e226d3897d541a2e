package main

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/rediserr"
)

const defaultURL = "redis://localhost:6379"

// It quotes nothing: a password with a stray "/" or "#" ends up in any part of a URL.
var errBadURL = errors.New("the Redis URL is not valid: write redis[s]://[user:password@]host[:port][/db][?option=value], " +
	"with any of / ? # % @ in a password percent-encoded, or put the password in REDIS_PASSWORD")

// A session is a connection that has answered.
type session struct {
	rdb    redis.UniversalClient
	client *onceward.Client
}

// connected makes the body of a command that needs Redis.
func (a *app) connected(body func(ctx context.Context, s session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		rdb, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer rdb.Close()
		client, err := a.newClient(rdb)
		if err != nil {
			return err
		}
		defer client.Close()
		return body(cmd.Context(), session{rdb, client}, args)
	}
}

// newClient allows eviction so that doctor can go on to its other checks.
func (a *app) newClient(rdb redis.UniversalClient) (*onceward.Client, error) {
	keys, err := a.encryptionKeys()
	if err != nil {
		return nil, err
	}
	return onceward.New(rdb, onceward.Config{Prefix: a.prefix, EncryptionKeys: keys, AllowEviction: !a.refuseEviction, Logger: slog.New(slog.DiscardHandler)})
}

// encryptionKeys come from no flag's value, which the process list would show.
func (a *app) encryptionKeys() (keys [][]byte, _ error) {
	text := a.getenv("ONCEWARD_KEYS")
	if a.keysFile != "" {
		file, err := os.ReadFile(a.keysFile)
		if err != nil {
			return nil, fmt.Errorf("--keys-file: %w", err)
		}
		text = string(file)
	}
	for i, word := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		key, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(word))
		if err != nil {
			return nil, fmt.Errorf("encryption key %d is not in base64", i+1)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// connect asks the server what it is, because a plain client on one node of a
// Cluster would list a part of the keys as if that were all.
func (a *app) connect(ctx context.Context) (redis.UniversalClient, error) {
	options, err := a.options()
	if err != nil {
		return nil, err
	}
	where := strings.Join(options.Addrs, ", ")
	if options.MasterName != "" {
		where = fmt.Sprintf("%q through Sentinel at %s", options.MasterName, where)
	}

	var mode string
	for _, addr := range options.Addrs {
		seed := *options
		if seed.MasterName == "" {
			seed.Addrs = []string{addr}
		}
		if mode, err = askMode(ctx, &seed); err == nil || seed.MasterName != "" {
			break
		}
	}
	switch {
	case redis.IsAuthError(err):
		return nil, fmt.Errorf("%s refused the user name or password; give them in the URL, or set REDIS_PASSWORD", where)
	case err != nil:
		return nil, fmt.Errorf("cannot reach %s: %w", where, err)
	case mode == "sentinel":
		return nil, fmt.Errorf("%s is a Sentinel; add ?master_name=NAME to the URL", where)
	case mode != "cluster" && options.MasterName == "" && len(options.Addrs) > 1:
		return nil, fmt.Errorf("%s are not a Cluster; give one address", where)
	}
	options.IsClusterMode = mode == "cluster"
	return redis.NewUniversalClient(options), nil
}

func askMode(ctx context.Context, options *redis.UniversalOptions) (string, error) {
	rdb := redis.NewUniversalClient(options)
	defer rdb.Close()
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello", 3) // no ACL can deny it
	if err := rdb.Process(ctx, hello); rediserr.Of(err) == rediserr.UnknownCommand {
		return "", rdb.Ping(ctx).Err() // a proxy, or a server that doctor will call too old
	}
	mode, _ := hello.Val()["mode"].(string)
	return mode, hello.Err()
}

// options reads the URL in go-redis's forms, so that a service's own can be used.
func (a *app) options() (*redis.UniversalOptions, error) {
	if a.timeout <= 0 {
		return nil, errors.New("--timeout must be positive")
	}
	text := strings.TrimSpace(cmp.Or(a.url, a.getenv("REDIS_URL"), defaultURL))
	if !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Fragment != "" || strings.Contains(u.RawQuery, "@") {
		return nil, errBadURL
	}
	parsed, err := redis.ParseFailoverURL(text) // the form that has every field
	if err != nil {
		return nil, errBadURL
	}

	options := &redis.UniversalOptions{
		Addrs: parsed.SentinelAddrs, MasterName: parsed.MasterName, DB: parsed.DB, TLSConfig: parsed.TLSConfig,
		Username: parsed.Username, Password: parsed.Password,
		DialTimeout: a.timeout, ReadTimeout: a.timeout, MaxRetries: -1, DialerRetries: 1,
	}
	if parsed.MasterName == "" {
		options.Username = cmp.Or(parsed.SentinelUsername, parsed.Username)
		options.Password = cmp.Or(parsed.SentinelPassword, parsed.Password)
	} else {
		options.SentinelUsername, options.SentinelPassword = parsed.SentinelUsername, parsed.SentinelPassword
	}
	options.Password = cmp.Or(options.Password, a.getenv("REDIS_PASSWORD"))
	return options, a.trust(options)
}

func (a *app) trust(options *redis.UniversalOptions) error {
	if a.caFile == "" {
		return nil
	}
	if options.TLSConfig == nil {
		return errors.New("--cacert needs a URL that starts with rediss://")
	}
	pem, err := os.ReadFile(a.caFile)
	if err != nil {
		return fmt.Errorf("--cacert: %w", err)
	}
	options.TLSConfig.RootCAs = x509.NewCertPool()
	if !options.TLSConfig.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("--cacert: %s holds no PEM certificate", a.caFile)
	}
	return nil
}
