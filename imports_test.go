package onceward_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
)

const module = "github.com/onceward/onceward"

// goList returns the words that template gives for packages and all that they link.
func goList(t *testing.T, template string, packages ...string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps", "-f", template}, packages...)...).Output()
	must.OK(t, err)
	return strings.Fields(string(out))
}

func TestCoreLinksOnlyGoRedisRedsyncAndUUID(t *testing.T) {
	const modules = "{{with .Module}}{{.Path}}{{end}}"
	allowed := goList(t, modules, "github.com/redis/go-redis/v9", "github.com/go-redsync/redsync/v4", "github.com/google/uuid")
	for _, linked := range goList(t, modules, ".", "./token", "./window", "./lock") {
		if linked != module && !strings.HasPrefix(linked, "golang.org/x/") && !slices.Contains(allowed, linked) {
			t.Errorf("the core links %s", linked)
		}
	}
}

func TestImportsPointOneWay(t *testing.T) {
	for _, tool := range []string{"", "/token", "/window", "/lock"} {
		for _, linked := range goList(t, "{{.ImportPath}}", module+tool) {
			path, ours := strings.CutPrefix(linked, module)
			below := slices.Contains([]string{tool, "", "/lua", "/observe"}, path) || strings.HasPrefix(path, "/internal/")
			if (ours && !below) || linked == "testing" {
				t.Errorf("%s links %s", module+tool, linked)
			}
		}
	}
}
