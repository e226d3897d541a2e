package oncegrpc

import (
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward"
)

// Happened says that a call whose outcome is unknown had its effect, and that retries are to get
// response. Give it to [onceward.Client.Resolve], with the key from [KeyFor] or a list of unknown runs.
func Happened(response proto.Message) (onceward.Resolution, error) {
	stored, err := answerWith(response)
	if err != nil {
		return onceward.Resolution{}, err
	}
	return onceward.Happened(stored), nil
}

// Refused is [Happened] for a call that was refused for good. Retries get the status.
func Refused(refusal *status.Status) onceward.Resolution {
	return onceward.Happened(answerRefusing(refusal))
}
