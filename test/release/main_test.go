package release

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

const modulePath = "github.com/onceward/onceward"

var checkout = must.Get(filepath.Abs("../.."))

func TestMain(m *testing.M) { rig.Main(m) }

// A shell runs programs in one folder, with additions to the environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

// try returns what the program wrote to standard output, and to standard error.
func (s shell) try(program string, args ...string) (stdout, stderr string, _ error) {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = s.dir, &complaints
	cmd.Env = append(cmd.Environ(), s.env...)
	out, err := cmd.Output()
	return string(out), complaints.String(), err
}

func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(program, args...)
	if err != nil {
		s.t.Fatalf("%s %q: %v\n%s%s", program, args, err, stdout, stderr)
	}
	return stdout
}

func write(path string, content []byte) {
	must.Do(os.MkdirAll(filepath.Dir(path), 0o700))
	must.Do(os.WriteFile(path, content, 0o600))
}
