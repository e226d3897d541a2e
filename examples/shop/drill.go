package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncehttp"
)

const duplicates = 100

// counts is what came of one storm. Charges are counted at the bank, and the
// rest from the responses.
type counts struct{ charges, replayed, refused int }

var rounds = []struct {
	tool, route string
	want        counts
}{
	{"none", "unprotected", counts{charges: duplicates}},
	{"First", "first", counts{charges: 1, refused: duplicates - 1}},
	{"Do (Idempotency-Key)", "key", counts{charges: 1, replayed: duplicates - 1}},
	{"token", "token", counts{charges: 1, replayed: duplicates - 1}},
	{"window", "window", counts{charges: 1, refused: duplicates - 1}},
	{"lock", "lock", counts{charges: 1, refused: duplicates - 1}},
}

var errWrongCount = errors.New("a count is wrong")

func (s *shop) drill(ctx context.Context, out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "PROTECTION\tCHARGES\tREPLAYED\tREFUSED\tAS EXPECTED")

	var verdict error
	for _, round := range rounds {
		got, err := s.storm(ctx, round.route)
		if err != nil {
			return fmt.Errorf("the drill of %s: %w", round.tool, err)
		}
		expected := "yes"
		if got != round.want {
			expected, verdict = "NO", errWrongCount
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\n", round.tool, got.charges, got.replayed, got.refused, expected)
	}
	return verdict
}

// storm has a new visitor send one payment to both instances, many times at once.
func (s *shop) storm(ctx context.Context, route string) (counts, error) {
	guest := onceward.NewID()
	header := http.Header{"Cookie": {visitorCookie + "=" + guest}}
	switch route {
	case "key":
		header.Set(oncehttp.KeyHeader, onceward.NewID())
	case "token":
		var issued struct{ Token string }
		answer, err := post(ctx, s.instances[0].url.String()+"/tokens", header)
		if err != nil {
			return counts{}, err
		}
		if err := json.Unmarshal(answer.body, &issued); err != nil {
			return counts{}, err
		}
		header.Set(oncehttp.TokenHeader, issued.Token)
	}

	answers := make([]answer, duplicates)
	var senders errgroup.Group
	for i := range answers {
		senders.Go(func() (err error) {
			answers[i], err = post(ctx, s.instances[i%len(s.instances)].url.String()+"/orders/1/pay/"+route, header)
			return err
		})
	}
	err := senders.Wait()

	got := counts{charges: len(s.bank.chargesFor(order{guest, "1"}))}
	for _, a := range answers {
		if a.replayed {
			got.replayed++
		} else if a.refused {
			got.refused++
		}
	}
	return got, err
}

type answer struct {
	body              []byte
	replayed, refused bool
}

func post(ctx context.Context, url string, header http.Header) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return answer{}, err
	}
	request.Header = header.Clone()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()

	a := answer{
		replayed: response.Header.Get(oncehttp.ReplayedHeader) == "true",
		refused:  response.StatusCode == http.StatusConflict || response.StatusCode == http.StatusTooManyRequests,
	}
	if a.body, err = io.ReadAll(response.Body); err == nil && response.StatusCode >= http.StatusBadRequest && !a.refused {
		err = fmt.Errorf("%s: %s", response.Status, a.body)
	}
	return a, err
}
