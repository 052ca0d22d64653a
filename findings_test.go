package gradcheck_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

func kindsOf(r *gradcheck.Report) (kinds []string) {
	for _, f := range r.Findings {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}

func wantKinds(t *testing.T, r *gradcheck.Report, want ...string) {
	t.Helper()
	if got := kindsOf(r); !slices.Equal(got, want) {
		t.Errorf("got the findings %q, want %q, in\n%v", got, want, r)
	}
}

func TestFindingsAreTheProblemsWarningsAndNotes(t *testing.T) {
	wrong := testop.Unary("wrong", func(x float64) float64 { return x * x }, func(x float64) float64 { return x })
	r, err := gradcheck.CheckOp(wrong.Bound(1), tape64.waves(1, 3), gradcheck.WithEvery(2))
	wantVerdict(t, fail, r, err)
	wantKinds(t, r, "op-gradient", "op-gradient", "unused-option", "random-weights")
	listed := slices.Concat(r.Problems, r.Warnings, r.Notes)
	if !slices.EqualFunc(r.Findings, listed, func(f gradcheck.Finding, text string) bool { return f.Text == text }) {
		t.Errorf("the findings are %q, and the lists %q", r.Findings, listed)
	}

	r, err = gradcheck.CheckOp(wrong.Bound(1), tape64.waves(1, 3), gradcheck.Ignore("op-gradient"), gradcheck.Ignore("random-weights"))
	wantVerdict(t, fail, r, err)
	wantKinds(t, r, "op-gradient", "op-gradient")
}

func TestIgnore(t *testing.T) {
	model := unary(G.Tanh)
	inputs := tape64.waves(2, 3)
	wantKinds(t, tape64.check(t, pass, model, inputs), "unused-input")
	wantKinds(t, tape64.check(t, pass, model, inputs, gradcheck.Ignore("zero-gradient")), "unused-input")

	r := tape64.check(t, pass, model, inputs, gradcheck.Ignore("zero-gradient", "unused-input"))
	wantKinds(t, r)
	wantNoWarning(t, r)

	_, err := gradcheck.Check(model, inputs, gradcheck.Ignore("unused-inputs"))
	wantError(t, err, gradcheck.ErrBadInput, `"unused-inputs"`, "Findings")
}

func TestIgnoreKeepsTheReasonForADoubt(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	r, _ := gradcheck.Check(unary(G.Tanh), tape64.waves(1, 3), gradcheck.WithContext(ctx), gradcheck.Ignore("stopped"))
	wantKinds(t, wantVerdict(t, gradcheck.Inconclusive, r, nil), "stopped")
}

func TestIgnoreAppliesToAWatcher(t *testing.T) {
	for _, ignored := range []string{"unused-input", "weights-not-moved"} {
		n := newNet(tape64, plain(G.Sin)).compile(t)
		w := gradcheck.Watch(G.NewVanillaSolver(G.WithLearnRate(0)), n.cost, gradcheck.Ignore(ignored))
		n.fit(t, w, 2)
		if warned := slices.Contains(kindsOf(w.Report()), "weights-not-moved"); warned == (ignored == "weights-not-moved") {
			t.Errorf("ignoring %s gave\n%v", ignored, w.Report())
		}
	}
}

// logged is a TB that keeps what a passing assertion logs.
type logged struct {
	recorder
	log strings.Builder
}

func (l *logged) Logf(_ string, args ...any) { l.log.WriteString(args[0].(*gradcheck.Report).String()) }

func TestAnOptionThatIsNotUsedIsNamed(t *testing.T) {
	model := unary(G.Tanh)
	inputs := tape64.waves(1, 3)
	newCost := func() (*G.Node, G.Nodes) {
		x := tape64.variable(G.NewGraph(), "x", 3)
		return sumOfSquares(x), G.Nodes{x}
	}
	warnings := func(r *gradcheck.Report, err error) string {
		return strings.Join(wantVerdict(t, pass, r, err).Warnings, "\n")
	}
	logOf := func(call func(logger gradcheck.Option) error) string {
		var log strings.Builder
		must(t, call(gradcheck.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))))
		return log.String()
	}
	verbs := map[string]func(gradcheck.Option) string{
		"Check":   func(opt gradcheck.Option) string { return warnings(gradcheck.Check(model, inputs, opt)) },
		"CheckOp": func(opt gradcheck.Option) string { return warnings(gradcheck.CheckOp(sine.Bound(1), inputs, opt)) },
		"CheckGraph": func(opt gradcheck.Option) string {
			cost, wrt := newCost()
			return warnings(gradcheck.CheckGraph(cost, wrt, opt))
		},
		"CompareNumericalAndAutodiffGradients": func(opt gradcheck.Option) string {
			var l logged
			gradcheck.CompareNumericalAndAutodiffGradients(&l, model, gradcheck.BuildGradModel(model, nil), inputs, opt)
			return l.log.String() + strings.Join(l.errors, "\n")
		},
		"Watch": func(opt gradcheck.Option) string {
			n := newNet(tape64, plain(G.Sin)).compile(t)
			w := gradcheck.Watch(G.NewVanillaSolver(), n.cost, opt)
			n.fit(t, w, 1)
			return warnings(w.Report(), nil)
		},
		"NumericalGrad": func(opt gradcheck.Option) string {
			return logOf(func(logger gradcheck.Option) error {
				_, err := gradcheck.NumericalGrad(model, inputs, 0, opt, logger)
				return err
			})
		},
		"Scan": func(opt gradcheck.Option) string {
			cost, _ := newCost()
			return logOf(func(logger gradcheck.Option) error {
				_, err := gradcheck.Scan(cost.Graph(), opt, logger)
				return err
			})
		},
	}
	for _, c := range []struct {
		name   string
		option gradcheck.Option
		usedBy string
	}{
		{"Explore", gradcheck.Explore(3), "Check CheckOp"},
		{"WithEvery", gradcheck.WithEvery(2), "Watch"},
		{"WithNames", gradcheck.WithNames("x"), "Check CheckOp CompareNumericalAndAutodiffGradients NumericalGrad"},
		{"WithMachine", gradcheck.WithMachine(gradcheck.Tape), "Check CheckGraph CompareNumericalAndAutodiffGradients Watch Scan"},
		{"WithRegistry", gradcheck.WithRegistry(new(gradcheck.GradientRegistry)), "Check CheckGraph CheckOp Scan"},
		{"WithRelError", gradcheck.WithRelError(1e-3), "Check CheckGraph CheckOp CompareNumericalAndAutodiffGradients Watch"},
	} {
		for verb, call := range verbs {
			got := call(c.option)
			if slices.Contains(strings.Fields(c.usedBy), verb) {
				if got != "" {
					t.Errorf("%s uses %s, but said %s", verb, c.name, got)
				}
				continue
			}
			wantWords(t, got, verb+" does not use the option "+c.name)
		}
	}
}

func TestAnOptionThatIsNotUsedIsStillValidated(t *testing.T) {
	_, err := gradcheck.Check(unary(G.Tanh), tape64.waves(1, 3), gradcheck.WithEvery(0))
	wantError(t, err, gradcheck.ErrBadInput, "WithEvery(0)")
}
