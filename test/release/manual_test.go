package release

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testkit/must"
	"github.com/onceward/onceward/internal/testkit/rig"
)

// A Go block in the manual is a whole file, or top-level declarations without
// imports. The declarations of one page share a package, and may use the standard
// library, Onceward and these by their names.
var otherPackages = map[string]string{
	"rand":        "crypto/rand",
	"template":    "html/template",
	"redis":       "github.com/redis/go-redis/v9",
	"redsync":     "github.com/go-redsync/redsync/v4",
	"goredis":     "github.com/go-redsync/redsync/v4/redis/goredis/v9",
	"gin":         "github.com/gin-gonic/gin",
	"echo":        "github.com/labstack/echo/v5",
	"fiber":       "github.com/gofiber/fiber/v3",
	"connect":     "connectrpc.com/connect",
	"pgx":         "github.com/jackc/pgx/v5",
	"gocron":      "github.com/go-co-op/gocron/v2",
	"errgroup":    "golang.org/x/sync/errgroup",
	"grpc":        "google.golang.org/grpc",
	"codes":       "google.golang.org/grpc/codes",
	"credentials": "google.golang.org/grpc/credentials",
	"status":      "google.golang.org/grpc/status",
	"proto":       "google.golang.org/protobuf/proto",
}

var (
	goBlock   = regexp.MustCompile("(?ms)^ *```go\r?\n(.*?)^ *```")
	wholeFile = regexp.MustCompile(`(?m)^package `)
)

// goBlocks returns a page's Go, marked so that the compiler's errors point into the page.
func goBlocks(page string) (blocks []string) {
	text := string(must.Get(os.ReadFile(page)))
	name := filepath.Join(filepath.Base(filepath.Dir(page)), filepath.Base(page)) // a temporary path would defeat the build cache
	for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
		line := 1 + strings.Count(text[:at[2]], "\n")
		blocks = append(blocks, fmt.Sprintf("//line %s:%d\n%s", name, line, text[at[2]:at[3]]))
	}
	return blocks
}

func knownPackages(t *testing.T) map[string]string {
	known := map[string]string{}
	for importPath := range strings.FieldsSeq(shell{t: t, dir: checkout}.run("go", "list", "-e", "-find", "std", "work")) {
		if !strings.Contains(importPath, "internal") && !strings.HasPrefix(importPath, "vendor/") && !strings.Contains(importPath, "/cmd/") && !strings.Contains(importPath, modulePath+"/test/") {
			known[path.Base(importPath)] = importPath
		}
	}
	known["token"] = modulePath + "/token"
	maps.Copy(known, otherPackages)
	return known
}

// asFile adds what declarations lack. If they do not parse, the compiler will say so.
func asFile(declarations string, known map[string]string) string {
	const head = "package manual\n"
	file, _ := parser.ParseFile(token.NewFileSet(), "", head+declarations, 0)
	imports := map[string]bool{}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			// Obj is enough to tell a package from a name that this one file declares.
			if name, ok := selector.X.(*ast.Ident); ok && name.Obj == nil && known[name.Name] != "" {
				imports[fmt.Sprintf("import %s %q\n", name.Name, known[name.Name])] = true
			}
		}
	}
	return head + strings.Join(slices.Sorted(maps.Keys(imports)), "") + declarations
}

// raceFlag makes a build share the compiled packages of this test's own.
var raceFlag = func() string {
	info, _ := debug.ReadBuildInfo()
	return "-race=" + strconv.FormatBool(slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
}()

// compile returns the compiler's complaints about pages. It writes nothing in the checkout.
func compile(t *testing.T, pages ...string) (complaints string) {
	known, scratch := knownPackages(t), t.TempDir()
	overlay, packages := map[string]string{}, []string{}
	for _, page := range pages {
		var files []string
		var declarations string
		for _, block := range goBlocks(page) {
			if wholeFile.MatchString(block) {
				files = append(files, block)
			} else {
				declarations += block
			}
		}
		for _, file := range append(files, asFile(declarations, known)) {
			name := fmt.Sprintf("manual%d", len(overlay))
			write(filepath.Join(scratch, name), []byte(file))
			overlay[filepath.Join(checkout, "test", name, "page.go")] = filepath.Join(scratch, name)
			packages = append(packages, "./test/"+name)
		}
	}
	return build(t, overlay, packages)
}

// build returns the compiler's complaints about packages whose files are where overlay says.
func build(t *testing.T, overlay map[string]string, packages []string) (complaints string) {
	overlayFile := filepath.Join(t.TempDir(), "overlay.json")
	write(overlayFile, must.Get(json.Marshal(map[string]any{"Replace": overlay})))
	args := append([]string{"build", raceFlag, "-buildvcs=false", "-overlay", overlayFile, "-o", os.DevNull}, packages...)
	if _, stderr, err := (shell{t: t, dir: checkout}).try("go", args...); err != nil {
		return fmt.Sprintf("%s%v\n", stderr, err)
	}
	return ""
}

func TestGoInTheManualCompiles(t *testing.T) {
	t.Parallel()
	pages := slices.Concat(must.Get(filepath.Glob(filepath.Join(checkout, "*.md"))), must.Get(filepath.Glob(filepath.Join(checkout, "docs", "*.md"))),
		must.Get(filepath.Glob(filepath.Join(checkout, "contrib", "*", "*.md"))))
	if len(goBlocks(filepath.Join(checkout, "README.md"))) == 0 {
		t.Fatal("no Go was found in the README")
	}
	if complaints := compile(t, pages...); complaints != "" {
		t.Error(complaints)
	}
}

func TestMistakeInAPageIsFoundAndPlaced(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "page.md")
	write(page, []byte(strings.Join([]string{
		"```go", "func fine(user struct{ ID string }) onceward.Key { return onceward.Key{ID: user.ID} }", "```",
		"```go", "var wrong = onceward.Key{Name: fine}", "```",
		"```go", "package main", "func main() { missing() }", "```",
	}, "\n")))
	complaints := compile(t, page)
	if got := regexp.MustCompile(`page\.md:\d+`).FindAllString(complaints, -1); fmt.Sprint(slices.Sorted(slices.Values(got))) != "[page.md:5 page.md:9]" {
		t.Errorf("the complaints are:\n%s", complaints)
	}
}

func TestManualAndExamplesOfTheLastReleaseStillCompile(t *testing.T) {
	t.Parallel()
	const release = "29122de"
	git, old := shell{t: t, dir: checkout}, t.TempDir()
	listed, _, err := git.try("git", "ls-tree", "-r", "--name-only", release, "README.md", "docs", "examples")
	if err != nil {
		rig.Missing(t, "a git checkout with its history")
	}
	var pages []string
	overlay := map[string]string{}
	for name := range strings.FieldsSeq(listed) {
		copied := filepath.Join(old, name)
		write(copied, []byte(strings.ReplaceAll(git.run("git", "show", release+":"+name), modulePath+"/examples/", modulePath+"/test/released/examples/")))
		if strings.HasSuffix(name, ".md") {
			pages = append(pages, copied)
		} else if !strings.HasSuffix(name, "_test.go") {
			overlay[filepath.Join(checkout, "test", "released", name)] = copied
		}
	}
	examples := []string{"./test/released/examples/shop", "./test/released/examples/consumer", "./test/released/examples/inventory"}
	if complaints := compile(t, pages...) + build(t, overlay, examples); complaints != "" {
		t.Error(complaints)
	}
}

func TestPublicPagesNameNoInternalMachinery(t *testing.T) {
	t.Parallel()
	here := shell{t: t, dir: checkout}
	for name := range strings.FieldsSeq(here.run("go", "list", "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "work")) {
		if strings.Contains(name, "/internal/") || strings.Contains(name, modulePath+"/test/") {
			continue
		}
		if found := regexp.MustCompile(`\b(engine|call|result|runner|record|option)\.[A-Z]\w*`).FindString(here.run("go", "doc", "-all", name)); found != "" {
			t.Errorf("go doc %s shows %s", name, found)
		}
	}
}
