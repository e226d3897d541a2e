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
		fmt.Errorf("wrapped: %w", rediserr.ScriptError("LOADING Redis is loading the dataset in memory")):        rediserr.Unready,
		rediserr.ScriptError("ERR WAIT cannot be used with replica instances"):                                   rediserr.NotPrimary,
		rediserr.ScriptError("@user_script: 7: -READONLY You can't write against a read only replica."):          rediserr.NotPrimary,
		rediserr.ScriptError("ERR unknown command 'WAIT', with args beginning with: '0' '1'"):                    rediserr.UnknownCommand,
		rediserr.ScriptError("ERR The user executing the script can't run this command or subcommand"):           rediserr.Denied,
		rediserr.ScriptError("ERR ACL failure in script: User shop has no permissions to run the 'set' command"): rediserr.Denied,
		rediserr.ScriptError("ERR ScriptError attempted to access a non local key in a cluster node"):            rediserr.TryAgain,
		rediserr.ScriptError("user_script:41: FOREIGN"):                                                          rediserr.Foreign,
		rediserr.ScriptError("OOM command not allowed when used memory > 'maxmemory'."):                          rediserr.Refused,
	} {
		if got := rediserr.Of(err); got != want {
			t.Errorf("%v is of kind %d, want %d", err, got, want)
		}
	}
}
