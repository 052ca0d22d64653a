package proof

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// goTool runs the go command on files as if they were a package in this module, which
// an overlay arranges with no write to the checkout.
func goTool(t *testing.T, files map[string]string, args ...string) (string, error) {
	t.Helper()
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	dir, entries := t.TempDir(), []string{}
	for name, source := range files {
		path := filepath.Join(dir, strings.ReplaceAll(name, "/", "_"))
		if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
		entries = append(entries, fmt.Sprintf("%q: %q", filepath.Join(here, "overlay", name), path))
	}
	overlay := filepath.Join(dir, "overlay.json")
	if err := os.WriteFile(overlay, []byte(`{"Replace": {`+strings.Join(entries, ",")+"}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command("go", append([]string{args[0], "-overlay", overlay}, args[1:]...)...).CombinedOutput()
	return string(out), err
}

func TestReproducersCompileAndFail(t *testing.T) {
	skipUnlessLong(t)
	rng := seeded(1)
	image, matrix := []G.Value{normal(rng, f64, 1, 3, 4, 12, 12)}, []G.Value{normal(rng, f32, 1, 50, 60)}
	pair := []G.Value{normal(rng, f64, 1, 30), normal(rng, f64, 1, 30)}
	binary := func(f func(a, b *G.Node) (*G.Node, error)) gradcheck.Model {
		return func(in G.Nodes) (G.Nodes, error) { return G.Nodes{must(f(in[0], in[1]))}, nil }
	}
	lisp := gradcheck.WithMachine(gradcheck.Lisp)
	const passThrough = "func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) { return G.Nodes{up}, nil }"
	registry := new(gradcheck.GradientRegistry)
	if err := registry.Register(gradcheck.UnaryOp(ops_extra.GELU), func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) { return G.Nodes{up}, nil }); err != nil {
		t.Fatal(err)
	}
	copyIn := func(a ops_extra.Args) error { copy(a.Out, a.In[0]); return nil }
	noGradient := func(ops_extra.Args) error { return nil }
	cases := []struct {
		name   string
		model  gradcheck.Model
		inputs []G.Value
		option gradcheck.Option
		fill   string // replaces the line that is marked
	}{
		{name: "Log2", model: modelOf(chain(G.Exp, G.Log2)), inputs: matrix},
		{name: "Scalar", model: modelOf(G.Log2), inputs: []G.Value{gradcheck.NewTensor(float32(2))}},
		{name: "Dropout", model: modelOf(func(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0.2) }), inputs: matrix},
		{name: "Eval", model: modelOf(func(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0.5) }), inputs: matrix, option: gradcheck.WithTraining(false)},
		{name: "Pool", model: modelOf(func(x *G.Node) (*G.Node, error) {
			return G.AveragePool2D(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2})
		}), inputs: image},
		{name: "Sum", model: modelOf(func(x *G.Node) (*G.Node, error) { return G.Sum(x, 2) }), inputs: image},
		{name: "Tie", model: modelOf(func(x *G.Node) (*G.Node, error) { return G.Max(x) }), inputs: []G.Value{value(f64, []float64{1, 0, 2, 2, 2})}},
		{name: "Broadcast", model: binary(func(a, b *G.Node) (*G.Node, error) { return G.BroadcastAdd(a, b, []byte{2}, nil) }),
			inputs: []G.Value{normal(rng, f64, 1, 3, 4, 1, 12), image[0]}},
		{name: "OuterProd", model: binary(G.OuterProd), inputs: pair},
		{name: "MaxBetween", model: binary(G.MaxBetween), inputs: pair, option: lisp},
		{name: "Shared", model: modelOf(func(x *G.Node) (*G.Node, error) { return G.Add(must(G.Reshape(x, tensor.Shape{30})), x) }), inputs: pair[:1], option: lisp},
		{name: "BatchNorm", model: modelOf(func(x *G.Node) (*G.Node, error) {
			y, _, _, op, err := G.BatchNorm(x, x, x, 0.9, 1)
			return must(y, err), op.Reset()
		}), inputs: []G.Value{normal(rng, f64, 1, 2, 2, 3, 3)}, option: gradcheck.WithTraining(false)},
		{name: "Registered", model: modelOf(ops_extra.GELU), inputs: matrix, option: gradcheck.WithRegistry(registry),
			fill: "registry := new(gradcheck.GradientRegistry); _ = registry.Register(gradcheck.UnaryOp(ops_extra.GELU), " + passThrough + ")"},
		{name: "Mine", model: modelOf(layerOf(testop.Scale(2))), inputs: matrix, fill: "y, err := testop.Scale(2).Apply(in[0])"},
		{name: "NewOp", model: modelOf(func(x *G.Node) (*G.Node, error) { return ops_extra.NewOp("copy", copyIn, noGradient).Apply(x) }), inputs: matrix,
			fill: `y, err := testop.Scale(0).Apply(in[0])`},
		{name: "Generated", model: modelOf(layerOf(testop.Hook("late", func(g []float64) { clear(g[min(len(g), 2999):]) }))), inputs: matrix,
			fill: `y, err := testop.Hook("late", func(g []float64) { clear(g[min(len(g), 2999):]) }).Apply(in[0])`},
	}
	files, marked := map[string]string{}, regexp.MustCompile(`(?m)^.*// FILL IN.*$`)
	for _, c := range cases {
		opts := []gradcheck.Option{gradcheck.WithSeed(1)}
		if c.option != nil {
			opts = append(opts, c.option)
		}
		r := expect(t, gradcheck.Fail, c.model, c.inputs, opts...)
		if len(r.Culprits) == 0 {
			t.Errorf("%s has no culprit:\n%v", c.name, r)
			continue
		}
		source := r.Culprits[0].Reproducer
		if lines := len(marked.FindAllString(source, -1)); lines != min(len(c.fill), 1) || len(source) > 2500 || strings.Contains(source, "wave") != (c.name == "Generated") {
			t.Errorf("%s has %d lines to fill in and %d bytes:\n%s", c.name, lines, len(source), source)
		}
		source = strings.ReplaceAll(marked.ReplaceAllLiteralString(source, c.fill), "TestGradient", "Test"+c.name)
		if strings.Contains(c.fill, "testop") {
			source = strings.Replace(source, "import (", "import (\n\"github.com/gradcheck/gradcheck/internal/testkit/testop\"", 1)
		}
		files[strings.ToLower(c.name)+"_test.go"] = source
	}
	binaryPath := filepath.Join(t.TempDir(), "reproducers.exe")
	if out, err := goTool(t, files, "test", "-vet=off", "-c", "-o", binaryPath, "./overlay"); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, c := range cases {
		out, _ := exec.Command(binaryPath, "-test.run", "^Test"+c.name+"$").CombinedOutput()
		if !strings.Contains(string(out), "gradcheck: Fail") {
			t.Errorf("%s does not fail:\n%s\n%s", c.name, out, files[strings.ToLower(c.name)+"_test.go"])
		}
	}
}
