package proof

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func manual(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	pages := map[string]string{}
	for _, path := range append(paths, "../../README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(text)
	}
	return pages
}

// snippetHeader serves a snippet that is only declarations.
const snippetHeader = `package snippet

import (
	"context"
	"fmt"
	"math"
	"os"
	"testing"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/models"
	"github.com/gradcheck/gradcheck/ops_extra"
)

var _ = []any{context.TODO, fmt.Sprint, math.Pi, os.Stderr, testing.Short, time.Now, G.Add, tensor.New, gradcheck.Pass, models.All, ops_extra.Relu}

`

// The snippets of a page are compiled together, and the tests among them must pass.
func TestTheManualsSnippets(t *testing.T) {
	skipUnlessLong(t)
	block := regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```$")
	files, packages := map[string]string{}, map[string]bool{}
	for path, text := range manual(t) {
		for i, match := range block.FindAllStringSubmatch(text, -1) {
			dir, source := strings.ReplaceAll(strings.TrimSuffix(filepath.Base(path), ".md"), "-", ""), match[1]
			if strings.HasPrefix(source, "package ") {
				dir += fmt.Sprint(i)
			} else {
				source = snippetHeader + source
			}
			files[fmt.Sprintf("%s/snippet%d_test.go", dir, i)], packages["./overlay/"+dir] = source, true
		}
	}
	if len(files) < 10 {
		t.Fatalf("only %d snippets were found", len(files))
	}
	binaries := t.TempDir()
	args := []string{"test", "-vet=off", "-c", "-o", binaries}
	for pkg := range packages {
		args = append(args, pkg)
	}
	if out, err := goTool(t, files, args...); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	built, err := filepath.Glob(filepath.Join(binaries, "*"))
	if err != nil || len(built) != len(packages) {
		t.Fatalf("built %v for %v: %v", built, packages, err)
	}
	for _, binary := range built {
		cmd := exec.Command(binary)
		cmd.Dir = t.TempDir()
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", filepath.Base(binary), err, out)
		}
	}
}
