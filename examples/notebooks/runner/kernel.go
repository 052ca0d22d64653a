package main

import (
	"errors"
	"fmt"
	"go/ast"
	"io"
	"os"
	"regexp"
	"slices"

	"github.com/cosmos72/gomacro/ast2"
	"github.com/cosmos72/gomacro/base"
	"github.com/cosmos72/gomacro/base/reflect"
	"github.com/cosmos72/gomacro/fast"
)

// kernel evaluates cells as gophernotes does, less its display package and its
// % and $ commands.
type kernel struct{ interp *fast.Interp }

func newKernel() kernel {
	interp := fast.New()
	interp.Comp.Stdout, interp.Comp.Stderr = io.Discard, io.Discard
	interp.Comp.Options &^= base.OptShowPrompt | base.OptTrapPanic
	return kernel{interp}
}

// result is what a cell printed, and the values of its last expression.
type result struct {
	stdout, stderr string
	values         []any
}

// genericsWarning is what gomacro prints on meeting a generic function or a constraint, as it
// does in the standard library. It says nothing about the notebook.
var genericsWarning = regexp.MustCompile(`(?m)^// warning: skipping import of .*(generic|types\.Union).*\n`)

func (k kernel) execute(source string) (r result, err error) {
	var stderrErr, cellErr error
	r.stdout, err = capture(&os.Stdout, func() {
		r.stderr, stderrErr = capture(&os.Stderr, func() {
			cellErr = catch(func() { r.values = k.evaluate(source) })
		})
	})
	r.stdout, r.stderr = genericsWarning.ReplaceAllString(r.stdout, ""), genericsWarning.ReplaceAllString(r.stderr, "")
	return r, errors.Join(cellErr, err, stderrErr)
}

func (k kernel) evaluate(source string) []any {
	nodes := k.parse(source)
	if len(nodes) == 0 {
		return nil
	}
	results, _ := k.interp.RunExpr(k.interp.CompileAst(ast2.AnyToAst(nodes, "cell")))
	if _, isExpr := nodes[len(nodes)-1].(ast.Expr); !isExpr {
		return nil
	}
	values := make([]any, len(results))
	for i, v := range results {
		values[i] = reflect.ValueInterface(v)
	}
	return values
}

func (k kernel) parse(source string) []ast.Node {
	k.interp.Comp.Line = 0
	return k.interp.Comp.ParseBytes([]byte(source))
}

// catch turns a panic, which is how gomacro reports every fault, into an error.
func catch(f func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	f()
	return nil
}

// capture returns what f writes to *stream.
func capture(stream **os.File, f func()) (string, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return "", err
	}
	var written []byte
	done := make(chan error)
	go func() {
		var err error
		written, err = io.ReadAll(r)
		done <- err
	}()
	original := *stream
	*stream = w
	f()
	*stream = original
	err = errors.Join(w.Close(), <-done, r.Close())
	return string(written), err
}

// outputs returns what Jupyter would save for the cell.
func (r result) outputs(count int) []output {
	outputs := []output{}
	if r.stdout != "" {
		outputs = append(outputs, output{Type: "stream", Name: "stdout", Text: text(r.stdout)})
	}
	if r.stderr != "" {
		outputs = append(outputs, output{Type: "stream", Name: "stderr", Text: text(r.stderr)})
	}
	if data := display(r.values); data != nil {
		outputs = append(outputs, output{Type: "execute_result", ExecutionCount: count, Data: data, Metadata: &struct{}{}})
	}
	return outputs
}

// display follows gophernotes: a lone value that is not nil is shown by its own
// methods, and anything else as text. It leaves out SVG, which would only repeat a chart's HTML.
func display(values []any) map[string]text {
	shown := slices.DeleteFunc(slices.Clone(values), func(v any) bool { return v == nil })
	if len(shown) == 0 {
		return nil
	}
	data := map[string]text{}
	if len(shown) == 1 {
		if v, ok := shown[0].(interface{ HTML() string }); ok {
			data["text/html"] = text(v.HTML())
		}
		if v, ok := shown[0].(interface{ Markdown() string }); ok {
			data["text/markdown"] = text(v.Markdown())
		}
	}
	if len(data) == 0 {
		data["text/plain"] = text(fmt.Sprint(values...))
	}
	return data
}
