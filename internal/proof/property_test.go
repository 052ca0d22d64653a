package proof

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/randgraph"
)

// Package randgraph says what these graphs hold, and when a fault counts.
var (
	firstSeed  = flag.Uint64("graphs.first", 0, "the seed of the first random graph")
	seedCount  = flag.Int("graphs.count", 200, "the number of random graphs of each kind")
	showSeed   = flag.Int64("graphs.show", -1, "print the graph, the truth and the report of this seed alone")
	patience   = flag.Duration("graphs.patience", time.Minute, "the longest that one check may take")
	countPlain = flag.Bool("graphs.plain", false, "also count the wrong graphs that a plain central difference finds")
	recordTo   = flag.String("graphs.record", "", "write one line for each seed to this path, with .right or .wrong added")
)

// tally is something to count in a check, with the largest share of graphs that may show it.
type tally struct {
	name string
	most float64
}

var (
	noVerdict       = tally{"an error in place of a verdict", 0}
	falseAlarm      = tally{"a right gradient failed", 0}
	falseWarning    = tally{"a right op was warned of as wrong", 0}
	silentPass      = tally{"a wrong input passed, and the report neither warned nor named the op", 0}
	inputAccused    = tally{"an input that the fault cannot reach failed", 0}
	misblamed       = tally{"a right op was blamed", 0}
	unblamed        = tally{"a Fail did not name the wrong op", 0.01}
	inconclusive    = tally{"Inconclusive", 0.005}
	outside         = tally{"a true derivative lay outside the stated uncertainty", 0.005}
	worseThanPlain  = tally{"an input passed whose error a plain central difference finds", 0}
	plainFinds      = tally{"a plain central difference finds the error", 1}
	tinyFault       = tally{"an input passed whose fault is under 1e-9 of its op's gradient, and shows only where terms cancel", 0.005}
	grossPass       = tally{"an input passed with an error above 1%, warning or not", 0}
	grossPassOfZero = tally{"the same, where the right gradient is nothing but rounding", 0.001}
	warnedPass      = tally{"a wrong gradient passed with a warning", 0.02}
	avoidable       = tally{"such a Pass, though the error is 1,000 times the rounding", 0.02}

	// A warning is honest, but a checker that always warned would be of no use.
	lowResolution   = tally{"a Pass with the warning low-resolution", 0.03}
	needless        = tally{"such a Pass, though the promised size is 1,000 times the rounding", 0.03}
	roundedGradient = tally{"a Pass with the warning rounded-gradient", 0.01}
	zeroGradient    = tally{"a Pass with the warning zero-gradient", 0.2}
	outsideKinks    = tally{"a Pass with the warning slope-outside-kinks", 0.01}
	termsCancel     = tally{"a Pass with the note terms-cancel", 0.2}
)

const (
	// farAbove is the ratio to rounding that the tallies avoidable and needless speak of.
	farAbove = 1000
	// grossError is the relative error of a gradient that no warning makes up for.
	grossError = 0.01
	// mostSeedsShown is the length of the list of seeds behind a count.
	mostSeedsShown = 40
)

// outcome is what the check of one seed's graph showed.
type outcome struct {
	seed       uint64
	summary    string
	verdict    string
	tallies    []tally
	redrawn    int
	mismatches int // those that were compared with the truth
	outside    int // those whose uncertainty misses it
	took       time.Duration
}

func (o *outcome) note(f tally, found bool) {
	if found && !slices.Contains(o.tallies, f) {
		o.tallies = append(o.tallies, f)
	}
}

// checkCase takes turns among the ways to ask for a check. A wrong graph's upstreams must be
// the oracle's, but a right one is right under the checker's own too.
func checkCase(c *randgraph.Case, seed uint64) (*gradcheck.Report, error) {
	ctx, cancel := context.WithTimeout(context.Background(), *patience)
	defer cancel()
	opts := []gradcheck.Option{gradcheck.WithSeed(seed), gradcheck.WithContext(ctx)}
	if c.Lisp {
		opts = append(opts, gradcheck.WithMachine(gradcheck.Lisp))
	}
	way := seed % 4
	if seed%randgraph.TraitPeriod == 1 { // these are all odd
		way = seed / randgraph.TraitPeriod % 4
	}
	switch {
	case way == 0:
		cost, inputs, err := c.Cost()
		if err != nil {
			return nil, err
		}
		return gradcheck.CheckGraph(cost, inputs, opts...)
	case way > 1 || c.Wrong != nil:
		opts = append(opts, gradcheck.WithUpstreams(c.Upstreams()...))
	}
	return gradcheck.Check(c.Model, c.Inputs(), opts...)
}

func trySeed(t *testing.T, generate func(uint64) *randgraph.Case, seed uint64) outcome {
	c := generate(seed)
	start := time.Now()
	r, err := checkCase(c, seed)
	o := outcome{seed: seed, summary: c.Summary(), verdict: "error", redrawn: len(c.Redrawn), took: time.Since(start)}
	o.note(noVerdict, err != nil)
	if err != nil {
		t.Logf("seed %d: %v", seed, err)
	} else {
		o.verdict = r.Verdict.String()
		o.note(inconclusive, r.Verdict == gradcheck.Inconclusive)
		if c.Wrong == nil {
			o.judgeRight(c, r)
		} else {
			o.judgeWrong(c, r)
			o.compareMismatches(t, c, r)
		}
	}
	if *showSeed >= 0 {
		t.Logf("\n%v\n%v\nerror: %v", c, r, err)
	}
	return o
}

func (o *outcome) judgeRight(c *randgraph.Case, r *gradcheck.Report) {
	o.note(falseAlarm, r.Verdict == gradcheck.Fail)
	o.note(falseWarning, hasFinding(r, "hidden-fault"))
	if r.Verdict != gradcheck.Pass {
		return
	}
	o.note(lowResolution, hasFinding(r, "low-resolution"))
	o.note(roundedGradient, hasFinding(r, "rounded-gradient"))
	o.note(zeroGradient, hasFinding(r, "zero-gradient"))
	o.note(outsideKinks, hasFinding(r, "slope-outside-kinks"))
	o.note(termsCancel, hasFinding(r, "terms-cancel"))
	for k := range r.Inputs {
		o.note(needless, namesInput(r, "low-resolution", k) && c.Headroom(k) > farAbove)
	}
}

func (o *outcome) judgeWrong(c *randgraph.Case, r *gradcheck.Report) {
	if *countPlain {
		o.note(plainFinds, slices.ContainsFunc(c.Wrong, c.PlainFinds))
	}
	for _, k := range c.Wrong {
		if r.Inputs[k].Verdict != gradcheck.Pass {
			continue
		}
		o.note(worseThanPlain, c.PlainFinds(k))
		if c.FaultIsTiny() {
			o.note(tinyFault, true)
			continue
		}
		warned := unresolved(r, k)
		isGross := c.RelativeError(k) > grossError
		o.note(grossPass, isGross && !c.IsRounding(k))
		o.note(grossPassOfZero, isGross && c.IsRounding(k))
		o.note(silentPass, !warned && !blames(r, c.Culprit))
		o.note(warnedPass, warned)
		o.note(avoidable, warned && c.Clearance(k) > farAbove)
	}
	for _, k := range c.Untouched {
		o.note(inputAccused, r.Inputs[k].Verdict == gradcheck.Fail)
	}
	o.note(unblamed, r.Verdict == gradcheck.Fail && !blames(r, c.Culprit))
	for _, culprit := range r.Culprits {
		o.note(misblamed, culprit.Op != c.Culprit)
	}
}

func (o *outcome) compareMismatches(t *testing.T, c *randgraph.Case, r *gradcheck.Report) {
	if c.OnKink || slices.ContainsFunc(r.Inputs, func(in gradcheck.InputReport) bool { return len(in.Kinks) > 0 }) {
		return // the values may be from a point nearby
	}
	for k, in := range r.Inputs {
		for _, m := range in.Mismatches {
			element := flatIndex(m.Index, in.Shape)
			if o.mismatches++; !c.Truth[k].Admits(element, m.Numeric, m.Uncertainty) {
				if o.outside++; *showSeed >= 0 {
					t.Logf("%s%v is %v, not %v ± %.2g", in.Name, m.Index, c.Truth[k].Gradient[element], m.Numeric, m.Uncertainty)
				}
			}
		}
	}
	o.note(outside, o.outside > 0)
}

// collectSeldom lets the heap grow until the test ends. Small checks keep little and allocate much,
// so the garbage collector would otherwise run all the time.
func collectSeldom(t *testing.T) {
	before := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(before) })
}

// trySeeds checks the graphs that the flags ask for, on all cores.
func trySeeds(t *testing.T, generate func(uint64) *randgraph.Case) []outcome {
	first, outcomes, workers := *firstSeed, make([]outcome, *seedCount), runtime.GOMAXPROCS(0)
	if *showSeed >= 0 {
		return []outcome{trySeed(t, generate, uint64(*showSeed))}
	} else if testing.Short() { // as under the race detector, which finds a race in G.Grad's first calls
		outcomes, workers = outcomes[:len(outcomes)/5], 1
	}
	collectSeldom(t)
	var wg sync.WaitGroup
	next := make(chan int)
	for range workers {
		wg.Add(1)
		go func() {
			defer wg.Done()
			for i := range next {
				outcomes[i] = trySeed(t, generate, first+uint64(i))
			}
		}()
	}
	for i := range outcomes {
		next <- i
	}
	close(next)
	wg.Wait()
	return outcomes
}

// summarise logs the counts and the seeds behind them, and fails if a count is too large.
func summarise(t *testing.T, outcomes []outcome, tallies ...tally) {
	var total outcome
	verdicts, slowest := map[string]int{}, outcomes[0]
	for _, o := range outcomes {
		verdicts[o.verdict]++
		total.redrawn, total.took = total.redrawn+o.redrawn, total.took+o.took
		total.mismatches, total.outside = total.mismatches+o.mismatches, total.outside+o.outside
		if o.took > slowest.took {
			slowest = o
		}
	}
	t.Logf("%d graphs from seed %d, and %d drawn again: %v", len(outcomes), outcomes[0].seed, total.redrawn, verdicts)
	t.Logf("a check took %v on average, and %v for seed %d", total.took/time.Duration(len(outcomes)), slowest.took, slowest.seed)
	if total.mismatches > 0 {
		t.Logf("the stated uncertainty covers the truth in %d of %d mismatches", total.mismatches-total.outside, total.mismatches)
	}
	for _, f := range tallies {
		logTally(t, outcomes, f)
	}
}

// logTally logs one count with the first seeds behind it, and fails if it is too large.
func logTally(t *testing.T, outcomes []outcome, f tally) {
	var seeds []uint64
	for _, o := range outcomes {
		if slices.Contains(o.tallies, f) {
			seeds = append(seeds, o.seed)
		}
	}
	count := float64(len(seeds))
	total := float64(len(outcomes))
	report := t.Logf
	if count > math.Ceil(f.most*total) {
		report = t.Errorf
	}
	report("%s: %d (%.3g%%, at most %g%%) %v", f.name, len(seeds), 100*count/total, 100*f.most, seeds[:min(len(seeds), mostSeedsShown)])
}

// record writes the outcomes so that diff can compare two runs.
func record(t *testing.T, outcomes []outcome, kind string) {
	if *recordTo == "" {
		return
	}
	var lines strings.Builder
	for _, o := range outcomes {
		var names []string
		for _, f := range o.tallies {
			names = append(names, f.name)
		}
		fmt.Fprintf(&lines, "%d\t%s\t%s\t%s\n", o.seed, o.verdict, strings.Join(names, "; "), o.summary)
	}
	if err := os.WriteFile(*recordTo+"."+kind, []byte(lines.String()), 0o644); err != nil {
		t.Error(err)
	}
}

func TestPropertyRightGradientsPass(t *testing.T) {
	outcomes := trySeeds(t, randgraph.Right)
	summarise(t, outcomes, noVerdict, falseAlarm, falseWarning, inconclusive,
		lowResolution, needless, roundedGradient, zeroGradient, outsideKinks, termsCancel)
	record(t, outcomes, "right")
}

func TestPropertyWrongGradientsFail(t *testing.T) {
	outcomes := trySeeds(t, randgraph.Wrong)
	summarise(t, outcomes, noVerdict, grossPass, grossPassOfZero, silentPass, inconclusive, warnedPass, avoidable,
		worseThanPlain, tinyFault, inputAccused, unblamed, misblamed, outside)
	if *countPlain {
		logTally(t, outcomes, plainFinds)
	}
	record(t, outcomes, "wrong")
}

// Rare graphs, each of which needs one part of a bound or of a workaround.
func TestRareGraphs(t *testing.T) {
	isAlarm := func(f tally) bool { return f == falseAlarm || f == falseWarning || f == noVerdict }
	for name, seed := range map[string]uint64{
		"a SoftMax that holds a gradient which its operand gives to the pool": 1003368,
		"a long sum of changes that cancel":                                   1012636,
		"a float32 slope that cancels on the flat side of a knee":             1014597,
		"a point nearby at which a cap hides a NaN":                           1100153,
		"a point nearby at which a dead zone hides a NaN":                     1103319,
		"x − x beside a small gradient":                                       1104392,
		"a product of tiny operands, whose slope its curvature swallows":      1113334,
		"a softmax whose upstream gradient is only rounding":                  8011227,
		"rounding that reaches a kink whose one side is flat":                 9052699,
		"an operand far inside a dead zone of 1e-10":                          9063344,
		"a kink beside a sum that only a second estimate shows to be 0":       10180622,
		"a softmax whose rounding the last places do not change":              10149873,
		"a float32 ripple some twenty last places high":                       10162077,
		"a bias of 1e-82 behind a gradient of 0":                              10305958,
		"a narrow bend in padding rows, under the noise of the other rows":    10303657,
		"a softplus that no step changes, beside others that are on stairs":   10308722,
		"a gradient of rounding alone, along its own direction":               10558455,
	} {
		if o := trySeed(t, randgraph.Right, seed); slices.ContainsFunc(o.tallies, isAlarm) {
			t.Errorf("%s (seed %d): %s", name, seed, o.verdict)
		}
	}
}

func TestRareWrongGraphsFailAndOnlyTheWrongOpIsBlamed(t *testing.T) {
	isMiss := func(f tally) bool { return f == misblamed || f == unblamed || f == grossPass }
	for name, seeds := range map[string][]uint64{
		"a NaN, and a right op that rounds in float32":     {10112325, 10139263, 10159291, 10167947},
		"a NaN that reaches a right op on its kinks":       {10105039, 9010446},
		"a float32 op with minute operands":                {10123799, 10141851},
		"a mistake that only magnifies rounding":           {10107352, 10131659, 10142832},
		"a kink within the last places of a wrong element": {9102352},
		"a NaN, and a right op with a minute excess":       {10330643},
		"a constant slope that is no stair of rounding":    {10334444, 10360099},
		"a short dead zone that is no stair of rounding":   {10317166, 10344362},
		"an input in doubt behind an op that is wrong":     {9104902},
		"a flat backward on a stair of the forward":        {10402679, 10406551},
		"a small mistake near a pole in float32":           {10407939, 10421022},
	} {
		for _, seed := range seeds {
			o := trySeed(t, randgraph.Wrong, seed)
			if o.verdict != "Fail" || slices.ContainsFunc(o.tallies, isMiss) {
				t.Errorf("%s (seed %d): %s with %v", name, seed, o.verdict, o.tallies)
			}
		}
	}
}

// Each of these errors is within the bounds, but far out in them.
func TestAGapThatOnlyAGenerousBoundExplainsDoesNotPass(t *testing.T) {
	for _, seed := range []uint64{10311727, 10316515, 10318188, 10348246, 10365226, 10378020, 10570049, 10591466} {
		if o := trySeed(t, randgraph.Wrong, seed); o.verdict == "Pass" {
			t.Errorf("seed %d passes with %v", seed, o.tallies)
		}
	}
}
