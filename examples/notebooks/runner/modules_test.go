package main

import (
	"go/ast"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// goOutput runs the go command in dir, and returns the words that it prints.
func goOutput(t *testing.T, dir string, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %v in %s: %v", args, dir, err)
	}
	return strings.Fields(string(out))
}

// modulesOf returns the modules that a package is linked from.
func modulesOf(t *testing.T, dir, pkg string) []string {
	t.Helper()
	return goOutput(t, dir, "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", pkg)
}

// A plugin loads only if each module that it shares with the kernel has the kernel's version.
// gophernotes links more of golang.org/x than this runner does, at versions that follow from
// its x/tools, so running the cells here would not show a clash. They must share nothing.
func TestCellsShareNoModuleWithTheKernel(t *testing.T) {
	names, _ := filepath.Glob("../*.ipynb")
	var books []*notebook
	for _, name := range names {
		book, err := load(name)
		if err != nil {
			t.Fatal(err)
		}
		books = append(books, book)
	}
	var paths []string
	for _, spec := range newKernel().imports(books) {
		paths = append(paths, strings.Trim(spec.(*ast.ImportSpec).Path.Value, `"`))
	}
	if slices.Sort(paths); !slices.Contains(paths, "./chart") {
		t.Fatalf("found the imports %q", paths)
	}
	// The runner's own module is left out: a kernel is not built from it.
	kernel := slices.DeleteFunc(modulesOf(t, ".", "."), func(module string) bool { return strings.HasSuffix(module, "/examples/notebooks") })
	for _, path := range slices.Compact(paths) {
		dir, pkg := "../../..", path
		if strings.HasPrefix(path, ".") {
			dir, pkg = filepath.Join("..", path), "."
		}
		for _, module := range slices.Compact(slices.Sorted(slices.Values(modulesOf(t, dir, pkg)))) {
			// Gorgonia needs xerrors, which x/tools no longer requires.
			if slices.Contains(kernel, module) || strings.HasPrefix(module, "golang.org/x/") && module != "golang.org/x/xerrors" {
				t.Errorf("the import %q links %s, which the kernel may have at another version", path, module)
			}
		}
	}
}
