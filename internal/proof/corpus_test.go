package proof

import (
	"context"
	"flag"
	"fmt"
	"math"
	"regexp"
	"slices"
	"testing"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/testkit/corpus"
)

// By default these tests try a sample of the corpus's cases. With -corpus.all they try all, which takes long.
var (
	corpusAll  = flag.Bool("corpus.all", false, "try every case of the corpus, and not a sample")
	corpusOn   = flag.Bool("corpus", false, "also try the cases of the corpus that the checker is known to miss")
	heldOut    = flag.Bool("corpus.heldout", false, "try the ops that are held out, in place of the others")
	corpusSeed = flag.Uint64("corpus.seed", 0, "the seed of the corpus's operands")
	corpusOnly = flag.String("corpus.only", "", "try all cases whose names match this pattern, such as Mish/small/Op32")
	corpusShow = flag.Bool("corpus.show", false, "print each case's report")
)

const (
	// mostRuns is how often a passing check may run the forward of a large smooth op.
	mostRuns = 40
	// exploredPoints is the argument of Explore.
	exploredPoints = 50
	// approximateError is the relative tolerance for an op that is approximate by design.
	approximateError = 1e-2
)

// corpusTrial is a test of many cases.
type corpusTrial struct {
	// settings lists the ways to try one op.
	settings func(op corpus.Op) []corpus.Setting
	// quickShare says that one in so many cases is tried without -corpus.all.
	quickShare int
	// knownMisses has patterns for the names of the cases that are tried only with -corpus.
	knownMisses []string
	// try returns what is wrong with a case's check, or "".
	try func(t *testing.T, c *corpus.Case) string
}

func corpusOp(name string) corpus.Op {
	ops := corpus.Ops()
	return ops[slices.IndexFunc(ops, func(op corpus.Op) bool { return op.Name == name })]
}

func isCorpusSampled() bool { return !*corpusAll && *corpusOnly == "" }

func (trial corpusTrial) run(t *testing.T) {
	skipIfShort(t)
	only, err := regexp.Compile(*corpusOnly)
	if err != nil {
		t.Fatal(err)
	}
	collectSeldom(t)
	var listed, leftOut, tried, missed int
	var costliest *corpus.Case
	for _, op := range corpus.WithHeldOut() {
		if op.HeldOut != *heldOut {
			continue
		}
		for _, s := range trial.settings(op) {
			listed++
			name := op.Name + "/" + s.String()
			if isCorpusSampled() && listed%trial.quickShare != 0 {
				continue
			}
			if !only.MatchString(name) {
				continue
			}
			if trial.leavesOut(name) {
				leftOut++
				continue
			}
			tried++
			c := op.Case(s)
			if problem := trial.try(t, c); problem != "" {
				missed++
				t.Errorf("%v: %s (%d runs)", c, problem, c.Runs())
			}
			if costliest == nil || c.Runs() > costliest.Runs() {
				costliest = c
			}
		}
	}
	t.Logf("%d of %d cases came out wrong; %d more are tried only with -corpus", missed, tried, leftOut)
	if costliest != nil {
		t.Logf("the op ran most often in %v: %d times", costliest, costliest.Runs())
	}
}

// leavesOut never leaves out a case of the held-out ops, since those measure the checker.
func (trial corpusTrial) leavesOut(name string) bool {
	if *corpusOn || *heldOut {
		return false
	}
	return slices.ContainsFunc(trial.knownMisses, func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(name) })
}

// everySetting combines some sizes and mistakes with each form, alone and in a network.
func everySetting(sizes []corpus.Size, mistakes ...corpus.Mistake) (settings []corpus.Setting) {
	for _, size := range sizes {
		for _, m := range mistakes {
			for _, form := range corpus.Forms {
				s := corpus.Setting{Form: form, Size: size, Mistake: m, Seed: *corpusSeed}
				settings = append(settings, s)
				if size == corpus.Small {
					s.InNetwork = true
					settings = append(settings, s)
				}
			}
		}
	}
	return settings
}

func rightAlone(size corpus.Size) []corpus.Setting {
	return slices.DeleteFunc(everySetting([]corpus.Size{size}, corpus.Right), func(s corpus.Setting) bool { return s.InNetwork })
}

// checkCorpus checks a case on the TapeMachine or, for about a third of the cases, on the LispMachine.
func checkCorpus(t *testing.T, c *corpus.Case, opts ...gradcheck.Option) (*gradcheck.Report, error) {
	ctx, cancel := context.WithTimeout(context.Background(), *patience)
	defer cancel()
	// The model makes variables for its data on purpose.
	opts = append(opts, gradcheck.WithContext(ctx), gradcheck.Ignore("own-variables"))
	if (len(c.String())+int(c.Seed))%3 == 0 {
		opts = append(opts, gradcheck.WithMachine(gradcheck.Lisp))
	}
	r, err := gradcheck.Check(c.Model, c.Inputs(), opts...)
	if *corpusShow {
		t.Logf("%v, after %d runs:\n%v", c, c.Runs(), r)
	}
	return r, err
}

// unlessCleanPass says how a check falls short of a Pass with no warning, or returns "".
func unlessCleanPass(r *gradcheck.Report, err error) string {
	if err != nil {
		return err.Error()
	}
	if r.Verdict == gradcheck.Pass && len(r.Warnings) == 0 {
		return ""
	}
	return describeVerdict(r)
}

// describeVerdict gives the verdict, and the kinds of the findings that are not notes.
func describeVerdict(r *gradcheck.Report) string {
	var kinds []string
	for _, f := range r.Findings {
		kind, _ := finding.Named(f.Kind)
		if kind.Severity() > finding.Note {
			kinds = append(kinds, f.Kind)
		}
	}
	return fmt.Sprint(r.Verdict, " ", kinds)
}

func TestCorpusRightOpsPass(t *testing.T) {
	corpusTrial{
		quickShare:  11,
		knownMisses: []string{"/large/Only32", "HeatEquation/small/Only32"},
		settings:    func(op corpus.Op) []corpus.Setting { return everySetting(op.Sizes(), corpus.Right) },
		try: func(t *testing.T, c *corpus.Case) string {
			if c.Op.Approximate {
				return unlessCleanPass(checkCorpus(t, c, gradcheck.WithRelError(approximateError), gradcheck.WithAbsError(1e-4)))
			}
			return unlessCleanPass(checkCorpus(t, c))
		},
	}.run(t)
}

func TestCorpusRightOpsPassUnderExplore(t *testing.T) {
	var overflows int
	corpusTrial{
		quickShare: 47,
		settings: func(op corpus.Op) []corpus.Setting {
			if op.Approximate {
				return nil
			}
			return rightAlone(corpus.Small)
		},
		try: func(t *testing.T, c *corpus.Case) string {
			r, err := checkCorpus(t, c, gradcheck.Explore(exploredPoints), gradcheck.WithSeed(c.Seed+1))
			if err == nil && backwardOverflows(r) {
				overflows++
				return ""
			}
			return unlessCleanPass(r, err)
		},
	}.run(t)
	t.Logf("in %d cases Explore found a point at which the op's backward gives NaN or an infinity", overflows)
}

// backwardOverflows reports whether a check failed on a gradient that is not finite. That is no false alarm: a
// formula such as 0·eˣ is right on paper, and still gives NaN where eˣ overflows.
func backwardOverflows(r *gradcheck.Report) bool {
	return slices.ContainsFunc(r.Inputs, func(in gradcheck.InputReport) bool {
		return slices.ContainsFunc(in.Mismatches, func(m gradcheck.Mismatch) bool {
			return math.IsNaN(m.Analytic) || math.IsInf(m.Analytic, 0)
		})
	})
}

func TestCorpusLargeSmoothOpsRunSeldom(t *testing.T) {
	corpusTrial{
		quickShare:  7,
		knownMisses: []string{"/Only32", "SoftTimeWarping/large/(New)?Op32"},
		settings: func(op corpus.Op) []corpus.Setting {
			if op.Approximate || op.Kinked {
				return nil
			}
			return rightAlone(corpus.Large)
		},
		try: func(t *testing.T, c *corpus.Case) string {
			r, err := checkCorpus(t, c)
			if err != nil {
				return err.Error()
			}
			if c.Runs() > mostRuns {
				return "too many runs for a " + r.Verdict.String()
			}
			return ""
		},
	}.run(t)
}

// mistakeCount counts the planted mistakes that must not pass.
type mistakeCount struct {
	counted      int // of the promised size, and well above rounding
	countedAlone int // those of them in an op alone
	plainFinds   int // those of these that a plain central difference finds
}

func (count *mistakeCount) try(t *testing.T, c *corpus.Case) string {
	effects, err := c.Effects()
	if err != nil {
		return err.Error()
	}
	counts := slices.ContainsFunc(effects, func(e corpus.Effect) bool { return e.Counts })
	plainFinds := slices.ContainsFunc(effects, func(e corpus.Effect) bool { return e.PlainFinds })
	if !counts && !plainFinds {
		return ""
	}
	count.add(c, counts, plainFinds)
	r, err := checkCorpus(t, c, gradcheck.WithUpstreams(c.Upstream()))
	if err != nil {
		return err.Error()
	}
	for k, e := range effects {
		verdict := r.Inputs[k].Verdict
		size := fmt.Sprintf("input%d is off by %.2g with rounding %.1g", k, e.Error, e.Rounding)
		if e.PlainFinds && verdict == gradcheck.Pass {
			return fmt.Sprintf("%s, which a plain difference finds, and passes: %s", size, describeVerdict(r))
		}
		if e.Counts && verdict != gradcheck.Fail {
			return fmt.Sprintf("%s, and is %v: %s", size, verdict, describeVerdict(r))
		}
	}
	if counts && (len(r.Culprits) != 1 || !blames(r, c.Op.Name)) {
		var blamed []string
		for _, culprit := range r.Culprits {
			blamed = append(blamed, culprit.Op)
		}
		return fmt.Sprintf("the culprits are %q", blamed)
	}
	return ""
}

func (count *mistakeCount) add(c *corpus.Case, counts, plainFinds bool) {
	if !counts {
		return
	}
	count.counted++
	if !c.InNetwork {
		count.countedAlone++
	}
	if plainFinds {
		count.plainFinds++
	}
}

func TestCorpusMistakesFail(t *testing.T) {
	var count mistakeCount
	corpusTrial{
		quickShare:  53,
		knownMisses: []string{"/large/Only32"},
		settings: func(op corpus.Op) []corpus.Setting {
			sizes := op.Sizes()
			if isCorpusSampled() { // finding one wrong element of a large op can take seconds
				sizes = slices.DeleteFunc(sizes, func(size corpus.Size) bool { return size == corpus.Large })
			}
			return everySetting(sizes, op.Mistakes()...)
		},
		try: count.try,
	}.run(t)
	t.Logf("%d mistakes were of the promised size; a plain central difference finds %d of the %d in an op alone",
		count.counted, count.plainFinds, count.countedAlone)
}
