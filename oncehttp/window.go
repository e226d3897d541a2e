package oncehttp

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward/adapter"
	"github.com/onceward/onceward/internal/errs"
	"github.com/onceward/onceward/window"
)

// WindowConfig sets up [Window].
type WindowConfig struct {
	// Subject says whose attempt a request is. It is required. An empty name refuses the request. It may
	// read up to 32 MiB of the body, as FormValue does, and the handler still gets all of it.
	Subject func(r *http.Request) string

	// Weight says how many attempts a request counts as, and may read the body as Subject may. The default is 1.
	// A request of weight 0 is not counted. One that could never be allowed gets 413.
	Weight func(r *http.Request) int

	// FailOpen lets a request run unprotected when Redis does not answer, and tells the Client's Observer. It is for
	// routes where a repeat costs less than an outage.
	FailOpen bool

	// WriteProblem replaces [WriteProblem].
	WriteProblem ProblemWriter
}

// Window returns middleware that answers 429, with Retry-After, to a subject that has used up its window. Every
// request counts but OPTIONS, which a browser sends by itself. Put it inside [Idempotency], where a replay does
// not reach it.
//
// Responses carry the RateLimit and RateLimit-Policy headers of the IETF draft.
func Window(attempts *window.Window, config WindowConfig) (func(http.Handler) http.Handler, error) {
	switch {
	case attempts == nil:
		return nil, errs.Invalid("the Window is nil")
	case config.Subject == nil:
		return nil, errs.Invalid("oncehttp.WindowConfig.Subject is nil")
	}
	logger := slog.Default
	if c := attempts.Client(); c != nil {
		logger = func() *slog.Logger { return c.Config().Logger }
	}
	var policies []string
	heaviest := math.MaxInt
	for _, rate := range attempts.Rates() {
		policies = append(policies, fmt.Sprintf("%s;q=%d;w=%d", policyName(rate), rate.Limit, wholeSeconds(rate.Per)))
		heaviest = min(heaviest, rate.Limit)
	}
	policy := strings.Join(policies, ", ")
	admit := func(header http.Header, r *http.Request, subject string, weight int) *Problem {
		if problem := checkCaller(subject); problem != nil || weight == 0 {
			return problem
		}
		if header.Add("RateLimit-Policy", policy); weight > heaviest {
			return newProblem(ProblemBodyTooLarge, nil).saying(fmt.Sprintf("It counts as %d requests, and the limit is %d.", weight, heaviest))
		}
		decision, err := attempts.AllowN(r.Context(), subject, weight)
		if err == nil {
			reset := wholeSeconds(cmp.Or(decision.RetryAfter, decision.ResetAfter))
			header.Add("RateLimit", fmt.Sprintf("%s;r=%d;t=%d", policyName(decision.Rate), decision.Remaining, reset))
		}
		switch {
		case config.FailOpen && adapter.FailOpen(r.Context(), attempts.Client(), err):
			return nil
		case err != nil:
			return failure(err)
		case decision.Allowed:
			return nil
		}
		problem := newProblem(ProblemTooSoon, nil)
		problem.RetryAfter = max(problem.RetryAfter, decision.RetryAfter)
		return problem
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodOptions {
				next.ServeHTTP(w, r)
				return
			}
			subject, weight := "", 1
			inherited := r.MultipartForm
			r, looked := peek(r, func(r *http.Request) { subject = config.Subject(r) })
			defer removeUploads(looked, inherited)
			if config.Weight != nil {
				r, looked = peek(r, func(r *http.Request) { weight = config.Weight(r) })
				defer removeUploads(looked, inherited)
			}
			defer removeUploads(r, inherited)
			if problem := admit(w.Header(), r, subject, weight); problem != nil {
				config.WriteProblem.refuse(w, r, problem, logger())
				return
			}
			next.ServeHTTP(w, r)
		})
	}, nil
}

func policyName(rate window.Rate) string {
	return fmt.Sprintf(`"%d-in-%gs"`, rate.Limit, rate.Per.Seconds())
}

func wholeSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
