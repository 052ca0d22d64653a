package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"slices"
)

// editor inserts text into a Go file. It adds no line before the end, so positions stay true.
type editor struct {
	syntax     *ast.File
	source     []byte
	insertions []insertion
}

type insertion struct {
	offset int
	text   string
}

func openEditor(path string) (*editor, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	syntax, err := parser.ParseFile(token.NewFileSet(), path, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	return &editor{syntax: syntax, source: source}, nil
}

func (e *editor) insert(at token.Pos, format string, args ...any) {
	e.insertions = append(e.insertions, insertion{int(at - e.syntax.FileStart), fmt.Sprintf(format, args...)})
}

// add puts a declaration at the end of the file.
func (e *editor) add(format string, args ...any) {
	e.insert(e.syntax.FileEnd, "\n"+format+"\n", args...)
}

// setAside renames a function from F to gradcheck_F, so that another can take its place and call it.
func (e *editor) setAside(function *ast.FuncDecl) { e.insert(function.Name.Pos(), "gradcheck_") }

// save puts the edited file in the build's overlay, if there was an edit.
func (e *editor) save(b *build, path string) error {
	if len(e.insertions) == 0 {
		return nil
	}
	slices.SortStableFunc(e.insertions, func(a, b insertion) int { return cmp.Compare(a.offset, b.offset) })
	for _, in := range slices.Backward(e.insertions) { // so that the earlier offsets stay true
		e.source = slices.Insert(e.source, in.offset, []byte(in.text)...)
	}
	return b.replaceFile(path, e.source)
}
