package release

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// published are the modules that users install beside the root.
func published() (folders []string) {
	for _, pattern := range []string{"once*/go.mod", "contrib/*/go.mod"} {
		folders = append(folders, must.Get(fs.Glob(os.DirFS(checkout), pattern))...)
	}
	for i := range folders {
		folders[i] = path.Dir(folders[i])
	}
	return folders
}

func TestEveryModuleInstallsWithNoTag(t *testing.T) {
	t.Parallel()
	rig.Slow(t)
	repository, here := commitEverything(t), shell{t: t, dir: checkout}
	for _, folder := range append(published(), ".") {
		shell{t, filepath.Join(checkout, folder), []string{"GOWORK=off"}}.run("go", "mod", "download")
	}

	// These versions must stay out of the real module cache. That cache is the proxy
	// for all other modules, so nothing below needs the network.
	downloads := fileURL(filepath.Join(strings.TrimSpace(here.run("go", "env", "GOMODCACHE")), "cache", "download"))
	cache := t.TempDir()
	offline := []string{
		"GOMODCACHE=" + cache, "GOWORK=off", "GOSUMDB=off", "GIT_ALLOW_PROTOCOL=file",
		"GOFLAGS=-modcacherw -trimpath '-gcflags=all=-N -l'", // which compiles soonest
	}
	t.Run("from a git URL", func(t *testing.T) {
		install(t, slices.Concat(offline, []string{
			"GOPROXY=" + downloads, "GONOPROXY=" + modulePath,
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + fileURL(repository) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
		}))
	})
	t.Run("from module zips", func(t *testing.T) {
		install(t, slices.Concat(offline, []string{"GOPROXY=" + fileURL(intoProxy(t, cache)) + "," + downloads, "GONOPROXY=none"}))
	})
}

func install(t *testing.T, env []string) {
	followReadme(t, env)
	for _, folder := range published() {
		user := shell{t, t.TempDir(), env}
		user.run("go", "mod", "init", "example.com/user")
		user.run("go", "get", modulePath+"/"+folder)
		user.run("go", "build", modulePath+"/"+folder)

		root := strings.TrimSpace(user.run("go", "list", "-m", modulePath))
		if !strings.Contains(string(must.Get(os.ReadFile(filepath.Join(checkout, folder, "go.mod")))), root) {
			t.Errorf("%s was built against %s, which is not its pin", folder, root)
		}
		if imports := user.run("go", "list", "-f", "{{.Imports}}", modulePath+"/"+folder); strings.Contains(imports, modulePath+"/internal") {
			t.Errorf("%s imports %s", folder, imports)
		}
	}
}

func followReadme(t *testing.T, env []string) {
	bin := t.TempDir()
	redisURL := "redis://" + rig.Start(t, rig.Miniredis).Addrs[0]
	user := shell{t, t.TempDir(), append(env, "GOBIN="+bin, "REDIS_URL="+redisURL)}

	write(filepath.Join(user.dir, "main.go"), []byte(goBlocks(filepath.Join(checkout, "README.md"))[0]))
	user.run("go", "mod", "init", "example.com/newcomer")
	user.run("go", "get", modulePath)
	user.run("go", "install", ".")
	version := strings.Fields(user.run("go", "list", "-m", modulePath))[1]
	if heavy := regexp.MustCompile(`grpc|opentelemetry|pgx|mysql|sqlite|gin-gonic|labstack|gofiber`).FindString(
		string(must.Get(os.ReadFile(filepath.Join(checkout, "go.mod"))))); heavy != "" {
		t.Errorf("the root module requires %s", heavy)
	}
	example := filepath.Join(bin, "newcomer")
	first, second := user.run(example), user.run(example)
	if _, answers, _ := strings.Cut(first, "\n"); answers == "" || second != answers {
		t.Errorf("a second process should print the same answers without the first line, but they printed:\n%s\n%s", first, second)
	}

	user.run("go", "install", modulePath+"/cmd/onceward@latest")
	command := filepath.Join(bin, "onceward")
	if got := user.run(command, "--version"); !strings.Contains(got, version) {
		t.Errorf("the command says %q, want %s", got, version)
	}
	if status := user.run(command, "status", "--scope", "customer-7", "order-1001"); !strings.Contains(status, "done") {
		t.Errorf("the command does not see the example's record: %s", status)
	}

	user.run("go", "install", modulePath+"/examples/shop@latest")
	user.env = append(user.env, "REDIS_URL=")
	user.run(filepath.Join(bin, "shop"), "-drill")
}

// commitEverything returns a copy of the repository, with one more commit that has the
// checkout's changes, so that a clean clone and a tree with changes are tested alike.
func commitEverything(t *testing.T) (repository string) {
	repository = t.TempDir()
	git := shell{t, checkout, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}}
	if _, _, err := git.try("git", "clone", "--bare", "--no-tags", ".", repository); err != nil {
		rig.Missing(t, "a git checkout")
	}
	git.env = append(git.env, "GIT_DIR="+repository, "GIT_WORK_TREE="+checkout)
	git.run("git", "add", "--all")
	git.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "--message", "Take the changes")
	return repository
}

// intoProxy moves the zips that Go has made of this repository's modules out of a module cache,
// and returns a proxy that serves them.
func intoProxy(t *testing.T, cache string) (proxy string) {
	const owner = "github.com/onceward"
	proxy = t.TempDir()
	must.OK(t, os.CopyFS(filepath.Join(proxy, owner), os.DirFS(filepath.Join(cache, "cache", "download", owner))))
	for _, folder := range []string{owner, "cache/download/" + owner, "cache/vcs"} {
		must.OK(t, os.RemoveAll(filepath.Join(cache, folder)))
	}
	return proxy
}

func fileURL(path string) string { return "file://" + filepath.ToSlash(path) }
