package hooks

import (
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/known"
)

// G.Log of a SoftMax returns the very node that it was given, so no later call shows whether it was
// given the operand or the result. The program's source does.

// operandOfLog says what the function that calls G.Log at a line goes on to do with the operand.
func (h *Hooks) operandOfLog(at callsite.Frame) known.OperandUse {
	use, found := h.operands.Load(at)
	if !found {
		use = readOperandOfLog(at)
		h.operands.Store(at, use)
	}
	return use.(known.OperandUse)
}

func readOperandOfLog(at callsite.Frame) known.OperandUse {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, at.File, nil, parser.SkipObjectResolution)
	if err != nil { // the program may run on another machine
		return known.UnknownUse
	}
	for _, declaration := range file.Decls {
		var logs []*ast.CallExpr
		ast.Inspect(declaration, func(n ast.Node) bool {
			if call := callTo(n, "Log"); call != nil && positions.Position(call.Lparen).Line == at.Line {
				logs = append(logs, call)
			}
			return true
		})
		if len(logs) == 1 {
			return useAfter(logs[0], declaration)
		}
	}
	return known.UnknownUse
}

// callTo returns n if it is a call, with arguments, of a function that has a name, and otherwise nil.
func callTo(n ast.Node, name string) *ast.CallExpr {
	call, ok := n.(*ast.CallExpr)
	if !ok || len(call.Args) == 0 {
		return nil
	}
	function := call.Fun
	if qualified, ok := function.(*ast.SelectorExpr); ok {
		function = qualified.Sel
	}
	if spelled(function) != name {
		return nil
	}
	return call
}

func useAfter(log *ast.CallExpr, function ast.Decl) known.OperandUse {
	if must := callTo(log.Args[0], "Must"); must != nil && callTo(must.Args[0], "SoftMax") != nil {
		return known.NotKept
	}
	operand := spelled(log.Args[0])
	isOperand := func(e ast.Expr) bool { return spelled(e) == operand }
	firstUse := function.End()
	firstChange := function.End()
	ast.Inspect(function, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.CallExpr:
			if n.End() > log.End() && callTo(n, "Log") == nil && slices.ContainsFunc(n.Args, isOperand) {
				firstUse = min(firstUse, n.End())
			}
		case *ast.AssignStmt:
			if n.End() >= log.End() && slices.ContainsFunc(n.Lhs, isOperand) {
				firstChange = min(firstChange, n.End())
			}
		}
		return true
	})
	if firstUse < function.End() && firstUse <= firstChange {
		return known.UsedAgain
	}
	return known.UnknownUse
}

// spelled returns an expression as source. Package go/types would do, but its tables would add to each of
// the program's garbage collections.
func spelled(e ast.Expr) string {
	var source strings.Builder
	_ = format.Node(&source, token.NewFileSet(), e) // an expression that was parsed can be printed
	return source.String()
}
