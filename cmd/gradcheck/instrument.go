package main

import (
	_ "embed"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file puts the hooks into Gorgonia.

// addition is the file that Gorgonia's package gains.
//
//go:embed gorgonia.go.in
var addition []byte

// wrapped are the functions whose place is taken by one in the addition.
var wrapped = []string{
	"NewGraph", "newNode", "NewConstant", "*Node.Clone", "*ExprGraph.AddNode", "Compile", "CompileFunction",
	"NewTapeMachine", "NewLispMachine", "*tapeMachine.RunAll", "*lispMachine.RunAll",
}

// addedFields gives the type of the field "gradcheck" for each struct that gains one, besides the solvers.
var addedFields = map[string]string{
	"Node":        "interface{}",
	"ExprGraph":   "gradcheckGraphState",
	"tapeMachine": "func()",
	"lispMachine": "func()",
}

func (b *build) instrument() error {
	editors, err := openGorgonia(b.gorgoniaDir)
	if err == nil {
		err = addHooks(editors)
	}
	if err != nil {
		return b.cannotInstrument(err)
	}
	for path, e := range editors {
		if err := e.save(b, path); err != nil {
			return err
		}
	}
	return b.replaceFile(filepath.Join(b.gorgoniaDir, injectedName+".go"), addition)
}

// openGorgonia returns an editor for each file of the package, by its path.
func openGorgonia(dir string) (map[string]*editor, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	editors := map[string]*editor{}
	for _, entry := range entries {
		if !isGoFile(entry.Name()) || strings.HasSuffix(entry.Name(), "_test.go") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if editors[path], err = openEditor(path); err != nil {
			return nil, err
		}
	}
	return editors, nil
}

func addHooks(editors map[string]*editor) error {
	fields := maps.Clone(addedFields)
	for _, e := range editors {
		for _, f := range functionsOf(e.syntax) {
			if isStep(f) {
				fields[strings.TrimPrefix(receiverOf(f), "*")] = "gradcheckSlot"
			}
		}
	}
	missing := slices.Concat(wrapped, slices.Sorted(maps.Keys(fields)))
	found := func(name string) { missing = slices.DeleteFunc(missing, func(m string) bool { return m == name }) }
	for _, e := range editors {
		for _, f := range functionsOf(e.syntax) {
			hookFunction(e, f, fields)
			found(fullName(f))
		}
		for name, body := range structsOf(e.syntax) {
			if fieldType, ok := fields[name]; ok {
				e.insert(body.Fields.Opening+1, " gradcheck %s;", fieldType)
				found(name)
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("it has no %s", strings.Join(missing, ", no "))
	}
	return nil
}

// hookFunction edits a function if it is of one of the kinds that the hooks watch.
func hookFunction(e *editor, f *ast.FuncDecl, fields map[string]string) {
	name := f.Name.Name
	params := typesOf(f.Type.Params)
	result := strings.Join(typesOf(f.Type.Results), ", ")
	_, givesHookedType := fields[strings.TrimPrefix(result, "*")]
	switch {
	case slices.Contains(wrapped, fullName(f)):
		e.setAside(f)
	case isStep(f):
		e.setAside(f)
		e.add("func (s %s) Step(model []ValueGrad) error { return gradcheckStep(s, model, s.gradcheck_Step) }", receiverOf(f))
		e.add("func (s %s) GradcheckSlot() *gradcheckSlot { return &s.gradcheck }", receiverOf(f))
	case f.Recv != nil || !f.Name.IsExported():
	case slices.Equal(params, []string{"...SolverOpt"}) && givesHookedType:
		e.setAside(f)
		e.add("func %s(opts ...SolverOpt) %s { s := gradcheck_%[1]s(opts...); gradcheckSolver(s); return s }", name, result)
	case slices.Equal(params, []string{"float64"}) && result == "SolverOpt":
		e.setAside(f)
		e.add("func %s(value float64) SolverOpt { return gradcheckOption(%[1]q, value, gradcheck_%[1]s) }", name)
	case len(params) > 0 && name != "Must": // which only passes a node on
		hookCall(e, f, params, result)
	}
}

// hookCall makes an exported function tell the hooks of its arguments, and of the graph that it adds nodes to.
func hookCall(e *editor, f *ast.FuncDecl, params []string, result string) {
	names := namesOf(f.Type.Params)
	if len(names) != len(params) || slices.Contains(names, "_") {
		return
	}
	graph := names[0]
	switch params[0] {
	case "*ExprGraph":
	case "*Node":
		graph += ".gradcheckGraph()"
		e.insert(f.Body.Lbrace+1, " defer gradcheckCall(%q, %s)();", f.Name.Name, strings.Join(names, ", "))
	default:
		return
	}
	if makesNodes := strings.HasPrefix(result, "*Node") || f.Name.Name == "Grad"; makesNodes {
		e.insert(f.Body.Lbrace+1, " defer gradcheckLeave(gradcheckEnter(%s));", graph)
	}
}

func isStep(f *ast.FuncDecl) bool {
	return f.Name.Name == "Step" && strings.HasPrefix(receiverOf(f), "*") &&
		slices.Equal(typesOf(f.Type.Params), []string{"[]ValueGrad"})
}

func functionsOf(file *ast.File) (functions []*ast.FuncDecl) {
	for _, declaration := range file.Decls {
		if f, ok := declaration.(*ast.FuncDecl); ok && f.Body != nil {
			functions = append(functions, f)
		}
	}
	return functions
}

// structsOf returns the struct types at the top level of a file, by name.
func structsOf(file *ast.File) map[string]*ast.StructType {
	structs := map[string]*ast.StructType{}
	ast.Inspect(file, func(n ast.Node) bool {
		if spec, ok := n.(*ast.TypeSpec); ok {
			if body, ok := spec.Type.(*ast.StructType); ok {
				structs[spec.Name.Name] = body
			}
		}
		_, isFunction := n.(*ast.FuncDecl)
		return !isFunction
	})
	return structs
}

// receiverOf returns the type of a method's receiver, and "" for a function.
func receiverOf(f *ast.FuncDecl) string { return strings.Join(typesOf(f.Recv), "") }

// fullName returns "F" for a function and "*T.F" for a method.
func fullName(f *ast.FuncDecl) string { return strings.TrimPrefix(receiverOf(f)+"."+f.Name.Name, ".") }

// typesOf returns the type of each parameter or result in a list, which may be nil.
func typesOf(list *ast.FieldList) (all []string) {
	if list == nil {
		return nil
	}
	for _, field := range list.List {
		for range max(len(field.Names), 1) {
			all = append(all, types.ExprString(field.Type))
		}
	}
	return all
}

func namesOf(list *ast.FieldList) (names []string) {
	for _, field := range list.List {
		for _, name := range field.Names {
			names = append(names, name.Name)
		}
	}
	return names
}
