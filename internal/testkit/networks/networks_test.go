package networks

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

func TestSizes(t *testing.T) {
	want := map[string][2]int{ // tensors and parameters
		"convnet":   {7, 9*(32+32*64+64*128) + (128*9+1)*625 + 626*10},
		"resnet":    {39, 9*3*16 + 12*(9*16*16+2*16) + (16*16*16+1)*10},
		"deep10":    {20, 10 * 129 * 128},
		"deep100":   {200, 100 * 129 * 128},
		"lstm":      {8, 4 * (64 + 128) * 128},
		"attention": {32, 4 * (4*128*128 + 129*512 + 513*128)},
	}
	for _, name := range Names() {
		net, err := Build(name, Config{})
		if err != nil {
			t.Fatal(err)
		}
		got := [2]int{len(net.Learnables), 0}
		for _, w := range net.Learnables {
			got[1] += w.Shape().TotalSize()
		}
		if got != want[name] || net.Cost.Dtype() != tensor.Float32 {
			t.Errorf("%s has %v tensors and parameters in %v, want %v in float32", name, got, net.Cost.Dtype(), want[name])
		}
	}
}

// gradients runs a narrow network on a plain TapeMachine.
func gradients(t *testing.T, name string, cfg Config) (grads [][]float64) {
	t.Helper()
	cfg.Width, cfg.Batch = 1.0/32, 1.0/8
	net, err := Differentiated(name, cfg)
	if err != nil {
		t.Fatal(err)
	}
	if err := G.NewTapeMachine(net.Cost.Graph()).RunAll(); err != nil {
		t.Fatal(err)
	}
	for _, w := range net.Learnables {
		grad, err := w.Grad()
		if err != nil {
			t.Fatal(err)
		}
		grads = append(grads, values.Floats(grad))
	}
	return grads
}

func TestHooksReachTheGradientsBeforeThem(t *testing.T) {
	double := func(x *G.Node) (*G.Node, error) { return testop.Scale(2).Apply(x) }
	onSecond := func(position int, w *G.Node) (*G.Node, error) {
		if position != 1 {
			return w, nil
		}
		return double(w)
	}
	for _, name := range slices.DeleteFunc(Names(), func(name string) bool { return name == "deep100" }) {
		plain := gradients(t, name, Config{Dtype: tensor.Float64})
		changed := func(cfg Config) (positions []int) {
			cfg.Dtype = tensor.Float64
			for k, grad := range gradients(t, name, cfg) {
				if !slices.EqualFunc(grad, plain[k], func(a, b float64) bool { return math.Abs(a-b) <= 1e-12*math.Abs(b) }) {
					positions = append(positions, k)
				}
			}
			return positions
		}
		if got := changed(Config{AtEnd: double}); len(got) != len(plain) {
			t.Errorf("%s: a hook at the end changes only the gradients %v", name, got)
		}
		if got := changed(Config{AtStart: double}); !slices.Contains(got, 0) || slices.Contains(got, len(plain)-1) && name != "lstm" {
			t.Errorf("%s: a hook at the start changes the gradients %v", name, got)
		}
		if got := changed(Config{OnWeight: onSecond}); !slices.Equal(got, []int{1}) {
			t.Errorf("%s: a hook on weight 1 changes the gradients %v", name, got)
		}
	}
}

func TestErrors(t *testing.T) {
	if _, err := Build("vgg", Config{}); err == nil || !strings.Contains(err.Error(), "convnet") {
		t.Errorf("an unknown name gives %v, want the list of names", err)
	}
	refuse := func(*G.Node) (*G.Node, error) { return nil, errors.New("refused") }
	if _, err := Build("deep10", Config{Activation: refuse}); err == nil || !strings.Contains(err.Error(), "refused") {
		t.Errorf("a hook's error gives %v", err)
	}
}
