package diagnose

import (
	"fmt"
	"go/format"
	"math"
	"strconv"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

const modulePath = "github.com/gradcheck/gradcheck"

// source writes the example as a Go test file.
func (e example) source(op string, whole verify.Check, registered bool) string {
	// The name is the user's text. Quoted, it cannot leave its comment.
	name := strconv.Quote(op)
	var b strings.Builder
	fmt.Fprintf(&b, "// TestGradient checks the op %s alone.\n", name)
	if !e.confirmed {
		b.WriteString("// Only the values in the failing graph are known to show the fault; these may not.\n")
	}
	b.WriteString("func TestGradient(t *testing.T) {\n")
	e.writeModel(&b, name)
	e.writeInputs(&b)
	options := e.options(whole)
	if registered {
		fmt.Fprintf(&b, "var registry *gradcheck.GradientRegistry // FILL IN: registry := yours, with the gradient of %s\n", name)
		options += ", gradcheck.WithRegistry(registry)"
	}
	fmt.Fprintf(&b, "gradcheck.Assert(t, model, inputs%s)\n}\n", options)
	if e.waves != nil {
		b.WriteString(waveSource)
	}
	return withHeader(b.String(), name)
}

func (e example) writeModel(b *strings.Builder, name string) {
	args := make([]string, len(e.operands))
	for k, i := range e.operands {
		args[k] = fmt.Sprintf("in[%d]", i)
	}
	b.WriteString("model := func(in G.Nodes) (G.Nodes, error) {\n")
	if e.spelling.Source == nil {
		fmt.Fprintf(b, "y, err := G.ApplyOp(nil, %s) // FILL IN: apply your op %s\n", strings.Join(args, ", "), name)
	} else {
		fmt.Fprintf(b, "y, err := %s\n", e.spelling.Source(args))
	}
	outputs := []string{"y"}
	for k, v := range e.inputs {
		if e.shared && values.IsFloat(v.Dtype()) {
			outputs = append(outputs, fmt.Sprintf("in[%d]", k))
		}
	}
	fmt.Fprintf(b, "return G.Nodes{%s}, err\n}\n", strings.Join(outputs, ", "))
}

func (e example) writeInputs(b *strings.Builder) {
	b.WriteString("inputs := []G.Value{\n")
	for k, v := range e.inputs {
		if e.waves == nil {
			b.WriteString(literal(v) + ",\n")
			continue
		}
		w := e.waves[k]
		fmt.Fprintf(b, "gradcheck.NewTensor(wave[%v](%d, %v, %v), %s),\n",
			v.Dtype(), values.Size(v.Shape()), w.middle, w.swing, values.List(v.Shape()))
	}
	b.WriteString("}\n")
}

// options writes those of the example's check, each after a comma.
func (e example) options(whole verify.Check) string {
	options := fmt.Sprintf(", gradcheck.WithSeed(%d)", whole.Seed)
	if whole.Job.Lisp {
		options += ", gradcheck.WithMachine(gradcheck.Lisp)"
	}
	if e.spelling.Eval {
		options += ", gradcheck.WithTraining(false)"
	}
	if e.upstream != nil {
		options += ", gradcheck.WithUpstreams(" + literal(e.upstream) + ")"
	}
	return options
}

const waveSource = `
func wave[T float32 | float64 | int | int32 | int64 | uint8](n int, middle, swing float64) []T {
data := make([]T, n)
for i := range data {
data[i] = T(middle + swing*math.Sin(float64(i)))
}
return data
}
`

// withHeader adds the package clause and the imports that body uses outside of
// the quoted name.
func withHeader(body, name string) string {
	code := strings.ReplaceAll(body, name, "")
	use := func(pkg, path string) string {
		if !strings.Contains(code, pkg+".") {
			return ""
		}
		return strconv.Quote(path) + "\n"
	}
	file := "package repro\n\nimport (\n" + use("math", "math") + "\"testing\"\n\n" +
		"G \"gorgonia.org/gorgonia\"\n" + use("tensor", "gorgonia.org/tensor") + "\n" +
		use("gradcheck", modulePath) + use("ops_extra", modulePath+"/ops_extra") + ")\n\n" + body
	if pretty, err := format.Source([]byte(file)); err == nil {
		return string(pretty)
	}
	return file
}

// literal writes a call of NewTensor that makes v.
func literal(v G.Value) string {
	dt := v.Dtype()
	data := values.Floats(v)
	words := make([]string, len(data))
	for i, x := range data {
		switch {
		case math.IsInf(x, 0):
			words[i] = fmt.Sprintf("%v(math.Inf(%v))", dt, math.Copysign(1, x))
		case math.IsNaN(x):
			words[i] = fmt.Sprintf("%v(math.NaN())", dt)
		default:
			words[i] = values.Format(x, dt)
		}
	}
	if len(v.Shape()) == 0 {
		return fmt.Sprintf("gradcheck.NewTensor(%v(%s))", dt, words[0])
	}
	const perLine = 12
	for i := perLine; i < len(words); i += perLine {
		words[i] = "\n" + words[i]
	}
	return fmt.Sprintf("gradcheck.NewTensor([]%v{%s}, %s)", dt, strings.Join(words, ", "), values.List(v.Shape()))
}
