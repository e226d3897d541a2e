package rediserr_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/onceward/onceward/internal/rediserr"
)

func TestErrorsAreSortedByWhatTheyCallFor(t *testing.T) {
	for err, want := range map[error]rediserr.Kind{
		nil:    rediserr.None,
		io.EOF: rediserr.NoAnswer,
		fmt.Errorf("wrapped: %w", rediserr.Script("LOADING Redis is loading the dataset in memory")):        rediserr.Unready,
		rediserr.Script("ERR WAIT cannot be used with replica instances"):                                   rediserr.NotPrimary,
		rediserr.Script("@user_script: 7: -READONLY You can't write against a read only replica."):          rediserr.NotPrimary,
		rediserr.Script("ERR unknown command 'WAIT', with args beginning with: '0' '1'"):                    rediserr.UnknownCommand,
		rediserr.Script("ERR The user executing the script can't run this command or subcommand"):           rediserr.Denied,
		rediserr.Script("ERR ACL failure in script: User shop has no permissions to run the 'set' command"): rediserr.Denied,
		rediserr.Script("ERR Script attempted to access a non local key in a cluster node"):                 rediserr.TryAgain,
		rediserr.Script("user_script:41: FOREIGN"):                                                          rediserr.Foreign,
		rediserr.Script("OOM command not allowed when used memory > 'maxmemory'."):                          rediserr.Refused,
	} {
		if got := rediserr.Of(err); got != want {
			t.Errorf("%v is of kind %d, want %d", err, got, want)
		}
	}
}
