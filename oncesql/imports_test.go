package oncesql_test

import (
	"os/exec"
	"regexp"
	"testing"
)

func TestLinksNoDriver(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	if drivers := regexp.MustCompile(`.*(pgx|lib/pq|mysql|sqlite).*`).FindAll(deps, -1); drivers != nil {
		t.Errorf("oncesql links %s", drivers)
	}
}
