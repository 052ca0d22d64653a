package audit

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// exported parses a package of Gorgonia, as built without CUDA, and returns its
// functions that give a node, or anything else that holds or makes one.
func exported(t *testing.T, path string) map[string]*ast.FuncDecl {
	t.Helper()
	pkg, err := build.Import(path, ".", 0)
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]*ast.FuncDecl{}
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(pkg.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && f.Recv == nil && f.Name.IsExported() && givesNodes(f) {
				found[f.Name.Name] = f
			}
		}
	}
	if len(found) == 0 {
		t.Fatalf("%s exports no function of nodes", pkg.Dir)
	}
	return found
}

func givesNodes(f *ast.FuncDecl) (gives bool) {
	if f.Type.Results != nil {
		ast.Inspect(f.Type.Results, func(n ast.Node) bool {
			name, ok := n.(*ast.Ident)
			gives = gives || ok && slices.Contains([]string{"Node", "Nodes", "Result"}, name.Name)
			return !gives
		})
	}
	return gives
}

func TestNoExportedFunctionIsLeftOut(t *testing.T) {
	listed := map[string]int{}
	for _, f := range functions() {
		listed[f.name]++
	}
	for _, o := range omissions {
		for _, name := range o.names {
			listed[name]++
		}
	}
	for name := range exported(t, "gorgonia.org/gorgonia") {
		if listed[name] != 1 {
			t.Errorf("G.%s is listed %d times; audit it, or add it to omissions", name, listed[name])
		}
		delete(listed, name)
	}
	for name := range listed {
		t.Errorf("Gorgonia exports no %s that gives a node", name)
	}
}

func TestOpsNNOnlyCallsWhatIsAudited(t *testing.T) {
	all := functions()
	for name, f := range exported(t, "gorgonia.org/gorgonia/ops/nn") {
		called := ""
		if ret, ok := f.Body.List[0].(*ast.ReturnStmt); ok && len(ret.Results) == 1 {
			if call, ok := ret.Results[0].(*ast.CallExpr); ok {
				called = strings.TrimPrefix(types.ExprString(call.Fun), "G.")
			}
		}
		if !slices.ContainsFunc(all, func(f function) bool { return f.name == called }) {
			t.Errorf("nn.%s does more than call an audited function; audit it too", name)
		}
	}
}
