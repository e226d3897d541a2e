package release

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/onceward/onceward/internal/rig"
)

func TestNewcomerCanInstallAndRun(t *testing.T) {
	t.Parallel()
	tree := snapshot(t)
	here := shell{t: t, dir: checkout}
	here.run("go", "mod", "download")

	// These made-up versions must stay out of the real module cache. That cache is
	// the proxy for all other modules, so nothing below needs the network.
	downloads := fileURL(filepath.Join(strings.TrimSpace(here.run("go", "env", "GOMODCACHE")), "cache", "download"))
	offline := []string{
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOWORK=off", "GOSUMDB=off", "GIT_ALLOW_PROTOCOL=file",
	}

	t.Run("from a git URL", func(t *testing.T) {
		const version = "v0.0.1"
		repository := fileURL(publishToGit(t, tree, version))
		followReadme(t, version, slices.Concat(offline, []string{
			"GOPROXY=" + downloads, "GONOPROXY=" + modulePath,
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
		}))
	})
	t.Run("from a module zip", func(t *testing.T) {
		const version = "v0.0.2"
		proxy := fileURL(publishToProxy(t, tree, version))
		followReadme(t, version, slices.Concat(offline, []string{"GOPROXY=" + proxy + "," + downloads, "GONOPROXY=none"}))
	})
}

func followReadme(t *testing.T, version string, env []string) {
	bin := t.TempDir()
	redisURL := "redis://" + rig.Start(t, rig.Miniredis).Addrs[0]
	user := shell{t, t.TempDir(), append(env, "GOBIN="+bin, "REDIS_URL="+redisURL)}

	write(filepath.Join(user.dir, "main.go"), []byte(goBlocks(filepath.Join(checkout, "README.md"))[0]))
	user.run("go", "mod", "init", "example.com/newcomer")
	user.run("go", "get", modulePath)
	user.run("go", "install", ".")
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
	if _, summary, err := user.try(command, "unknown"); err != nil || !strings.Contains(summary, "among 1 record") {
		t.Errorf("the command does not see the example's record: %v, %s", err, summary)
	}

	user.run("go", "install", modulePath+"/examples/shop@latest")
	user.env = append(user.env, "REDIS_URL=")
	user.run(filepath.Join(bin, "shop"), "-drill")
}

// snapshot copies what a commit of everything would hold, so that a clean clone
// and a tree with changes are tested alike.
func snapshot(t *testing.T) (tree string) {
	if _, err := exec.LookPath("git"); err != nil {
		rig.Missing(t, "git")
	}
	if _, err := os.Stat(filepath.Join(checkout, ".git")); err != nil {
		rig.Missing(t, "a git checkout")
	}
	tree = t.TempDir()
	listed := shell{t: t, dir: checkout}.run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(strings.TrimSuffix(listed, "\x00"), "\x00") {
		file, err := os.Lstat(filepath.Join(checkout, name))
		if errors.Is(err, fs.ErrNotExist) || !must(file, err).Mode().IsRegular() {
			continue // deleted, or nothing that a module can hold
		}
		write(filepath.Join(tree, name), must(os.ReadFile(filepath.Join(checkout, name))))
	}
	return tree
}

func publishToGit(t *testing.T, tree, version string) (repository string) {
	repository = t.TempDir()
	git := shell{t, tree, []string{
		"GIT_DIR=" + repository, "GIT_WORK_TREE=" + tree, "GIT_INDEX_FILE=" + filepath.Join(repository, "index"),
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
	}}
	git.run("git", "init")
	git.run("git", "add", "--all", "--force")
	git.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", version)
	git.run("git", "tag", version)
	return repository
}

func publishToProxy(t *testing.T, tree, version string) (proxy string) {
	var archive bytes.Buffer
	if err := zip.CreateFromDir(&archive, module.Version{Path: modulePath, Version: version}, tree); err != nil {
		t.Fatalf("the tree is not a valid module: %v", err)
	}
	proxy = t.TempDir()
	for name, content := range map[string][]byte{
		"list":            []byte(version + "\n"),
		version + ".info": []byte(`{"Version":"` + version + `"}`),
		version + ".mod":  must(os.ReadFile(filepath.Join(tree, "go.mod"))),
		version + ".zip":  archive.Bytes(),
	} {
		write(filepath.Join(proxy, modulePath, "@v", name), content)
	}
	return proxy
}

func fileURL(path string) string { return "file://" + filepath.ToSlash(path) }
