package main

import (
	"fmt"
	"go/ast"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file makes the user's program install the hooks.

// injectedName is the name of each file that the command adds to a package, without its ending.
const injectedName = "gradcheck_hooks"

const shimTemplate = `package shim

import (
	G "gorgonia.org/gorgonia"

	"` + gradcheckPath + `/cmd/gradcheck/internal/hooks"
	"` + gradcheckPath + `/cmd/gradcheck/internal/journal"
)

var installed = hooks.New(%#v)

func init() { G.GradcheckHooks = installed }

func Conclude(status int) int { return installed.Conclude(status) }
`

// importTemplate is the file that a package gains under run and test. The command sees its end from outside.
const importTemplate = `package %s

import _ "` + shimPath + `"
`

// mainTemplate is the file that a package gains under build. The program must then conclude by itself.
const mainTemplate = `package %s

import (
	gradcheck_os "os"

	gradcheck_shim "` + shimPath + `"
)

func main() {
	gradcheck_main()
	if status := gradcheck_shim.Conclude(0); status != 0 {
		gradcheck_os.Exit(status)
	}
}

func gradcheck_concluding(exit func(int)) func(int) {
	return func(status int) { exit(gradcheck_shim.Conclude(status)) }
}
`

// shimSource returns the shim, with the settings compiled into it.
func (b *build) shimSource() []byte {
	settings := b.settings
	for _, m := range b.project.mains {
		settings.Modules = append(settings.Modules, m.Path)
	}
	settings.UnderTest = b.verb == verbTest
	settings.GoWork = os.Getenv("GOWORK")
	return fmt.Appendf(nil, shimTemplate, settings)
}

func (b *build) inject(host listedPackage) error {
	if host.Module != nil && host.Module.Path == gorgoniaPath { // one of its examples
		host.Dir = filepath.Join(b.gorgoniaDir, strings.TrimPrefix(host.Dir, b.project.gorgonia.Dir))
	}
	if isInside(host.Dir, b.project.env.GOMODCACHE) {
		return fmt.Errorf("%s is in the module cache, where no hooks can be added; clone its module, and run gradcheck there",
			host.ImportPath)
	}
	file := injectedName + ".go"
	template := importTemplate
	switch b.verb {
	case verbTest:
		file = injectedName + "_test.go"
		if strings.HasPrefix(host.ImportPath, gradcheckPath) { // the hooks may import it
			host.Name += "_test"
		}
	case verbBuild:
		template = mainTemplate
		if err := b.routeExits(host); err != nil {
			return err
		}
	}
	if len(b.packages) > 0 && isGoFile(b.packages[0]) {
		directory, _ := filepath.Split(b.packages[0]) // the go tool wants it spelled alike for all the files
		b.packages = append(b.packages, directory+file)
	}
	return b.replaceFile(filepath.Join(host.Dir, file), fmt.Appendf(nil, template, host.Name))
}

// routeExits makes the return from main, and each os.Exit of its package, pass through the summary.
func (b *build) routeExits(host listedPackage) error {
	for _, name := range slices.Concat(host.GoFiles, host.CgoFiles) {
		path := filepath.Join(host.Dir, name)
		e, err := openEditor(path)
		if err != nil {
			return fmt.Errorf("the program does not build: %w", err)
		}
		exit := exitIn(e.syntax)
		ast.Inspect(e.syntax, func(n ast.Node) bool {
			if f, ok := n.(*ast.FuncDecl); ok && fullName(f) == "main" {
				e.setAside(f)
			}
			// The function is wrapped, and not its argument, since the call may be deferred or made through a variable.
			if function := functionIn(n); function != nil && types.ExprString(function) == exit {
				e.insert(function.Pos(), "gradcheck_concluding(")
				e.insert(function.End(), ")")
			}
			return true
		})
		if err := e.save(b, path); err != nil {
			return err
		}
	}
	return nil
}

// functionIn returns n if it is a qualified name, and the name that it calls if it has no qualifier. Elsewhere
// such a name may be a field's or a label's.
func functionIn(n ast.Node) ast.Expr {
	switch n := n.(type) {
	case *ast.SelectorExpr:
		return n
	case *ast.CallExpr:
		if name, ok := n.Fun.(*ast.Ident); ok {
			return name
		}
	}
	return nil
}

// exitIn returns os.Exit as a file spells it, or "" if the file does not import it.
func exitIn(file *ast.File) string {
	for _, imported := range file.Imports {
		switch {
		case imported.Path.Value != `"os"`:
		case imported.Name == nil:
			return "os.Exit"
		case imported.Name.Name == ".":
			return "Exit"
		default:
			return imported.Name.Name + ".Exit"
		}
	}
	return ""
}
