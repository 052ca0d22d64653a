package gradcheck

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/explore"
	"github.com/gradcheck/gradcheck/internal/failure"
)

// Explore makes [Check], [CheckOp] and their assertions try that many more points, made from
// the inputs: other signs, very small and very large sizes, exact zeros, ties, equal operands
// and the other float dtype. CheckOp also tries other shapes, and transposed and sliced views.
// A model is called anew for each point.
//
// A point is passed over if the result there is NaN, infinite, an error or a panic, or if
// differences cannot tell. The report's Notes count those, and it is Inconclusive if under a
// tenth of the points are left. The first point that fails is shrunk to simple inputs, and
// the report is then of those. The points follow from [WithSeed].
func Explore(points int) Option {
	return func(cfg *config) error {
		if points < 1 {
			return failure.BadInput("Explore(%d) would try no point; give 1 or more, such as 100", points)
		}
		cfg.points = points
		return nil
	}
}

// Explore needs one point in this many to be checked, or it says little of the others.
const pointsPerValid = 10

// exploration is a search for a point at which a check fails.
type exploration struct {
	cfg    *config
	search explore.Search
	check  func(cfg *config, p explore.Point) trial
}

func (cfg *config) exploreModel(model Model, inputs []G.Value) (*Report, error) {
	search := explore.Search{Given: explore.Point{Inputs: inputs}, Dtypes: true}
	return exploration{cfg, search, func(cfg *config, p explore.Point) trial {
		r, err := cfg.checkModel(model, p.Inputs)
		return trial{report: r, err: err}
	}}.run()
}

func (e exploration) run() (*Report, error) {
	quiet := *e.cfg
	quiet.progress = nil // it is told of points, not of the steps of each
	given := e.check(&quiet, e.search.Given)
	if given.err != nil && !errors.Is(given.err, failure.ErrNotFinite) || given.stopped != nil {
		return given.report, given.err // other values would not change that
	}
	lastFailure := given
	e.search.Points, e.search.Seed, e.search.Progress = e.cfg.points, draw.Seed(e.cfg.seed), e.cfg.progress
	e.search.Try = func(p explore.Point) explore.Outcome {
		t := e.at(p, true)
		outcome := t.outcome()
		if outcome == explore.Passed && t.report.sawNothing() || outcome == explore.Failed && e.lostToSize(p) {
			return explore.Undecided
		}
		if outcome.IsFault() {
			lastFailure = t
		}
		return outcome
	}
	var result explore.Result
	if err := failure.Catch(func() error { result = e.search.Run(e.cfg.ctx, given.outcome()); return nil }); err != nil {
		return nil, failure.Crash("Explore was stopped: %w", err)
	}
	if result.Failure != nil {
		// The full check can come out otherwise if it is cancelled, or if the model is random.
		if t := e.at(*result.Failure, false); t.outcome().IsFault() {
			lastFailure = t
		}
		return e.failed(lastFailure, result), e.cfg.ctx.Err()
	}
	return e.survived(given, result)
}

// at checks a point that was made from the given one.
func (e exploration) at(p explore.Point, verdictOnly bool) trial {
	cfg := *e.cfg
	cfg.progress, cfg.verdictOnly = nil, verdictOnly
	if !p.SameShapes(e.search.Given) {
		cfg.upstreams = nil // they have the shapes of the given point's outputs
	}
	return e.check(&cfg, p)
}

// A textbook formula such as exp(a + b − total) is off by the rounding of its largest terms,
// however small its result. That is sizeRoundings gaps between numbers of their size at most.
const sizeRoundings = 16

// lostToSize reports whether the error at a failing point is no more than a right formula
// loses to the size that Explore gave the inputs.
func (e exploration) lostToSize(p explore.Point) bool {
	if p.Coarseness() <= sizeRoundings*e.search.Given.Coarseness() && p.SameDtypes(e.search.Given) {
		return false
	}
	r := e.at(p, false).report
	return r != nil && r.worstInput() != nil && !slices.ContainsFunc(r.Inputs, func(in InputReport) bool {
		return in.Verdict == Fail && !(in.worstShare() <= sizeRoundings*p.Coarseness())
	})
}

// worstShare returns the worst element's error over the largest true slope around it, or NaN.
func (in *InputReport) worstShare() float64 {
	if len(in.Mismatches) == 0 || in.evidence == nil {
		return math.NaN()
	}
	var largest float64
	for _, slope := range in.evidence.Numeric {
		largest = max(largest, math.Abs(slope))
	}
	return math.Abs(in.Mismatches[0].Analytic-in.Mismatches[0].Numeric) / largest
}

// sawNothing reports whether a check would have passed gradients of twice the size.
func (r *Report) sawNothing() bool {
	return !slices.ContainsFunc(r.Inputs, func(in InputReport) bool { return in.Verdict == Pass && in.Resolution < 1 })
}

func (t trial) cause() error { return cmp.Or(t.err, t.stopped) }

func (t trial) outcome() explore.Outcome {
	switch err := t.cause(); {
	case errors.Is(err, errBreach), failure.IsPanic(err) && strings.Contains(err.Error(), "backward pass"):
		return explore.Crashed
	case err != nil, t.report == nil:
		return explore.Outside
	case t.report.Verdict == Pass:
		return explore.Passed
	case t.report.Verdict == Fail:
		return explore.Failed
	}
	return explore.Undecided
}

// problem says why a trial crashed.
func (t trial) problem() string {
	if t.report == nil {
		return fmt.Sprint(t.err)
	}
	return strings.Join(t.report.Problems, " ")
}

// failed returns the report of a point that fails, with that point in words.
func (e exploration) failed(t trial, result explore.Result) *Report {
	r, where := t.report, "Explore found this at "+result.Failure.Describe(e.cfg.nameOf)+"."
	if r == nil {
		r = e.cfg.unrunnable(result.Failure.Inputs)
		r.Verdict, r.Machine, r.Problems = Fail, e.cfg.machine, []string{t.problem()}
	}
	if k := slices.IndexFunc(r.Inputs, func(in InputReport) bool { return in.Verdict == Fail }); k >= 0 {
		r.Inputs[k].Reason = strings.TrimSpace(where + " " + r.Inputs[k].Reason)
	} else {
		r.Problems = append(r.Problems, where)
	}
	note := fmt.Sprintf("Explore met a failure at point %d of %d, and shrank it. Before that: %s.", result.Tried()+1, e.cfg.points, tally(result))
	if result.Tried() == 0 {
		note = fmt.Sprintf("Explore met a failure at point 1 of %d, and shrank it.", e.cfg.points)
	}
	if result.FromGiven {
		note = "The given inputs fail. The report is of the simplest that Explore found to fail too."
	}
	r.Notes = slices.Insert(r.Notes, 0, note)
	return r
}

// survived returns the report of a search that found no fault.
func (e exploration) survived(given trial, result explore.Result) (*Report, error) {
	enough := result.Passed*pointsPerValid >= e.cfg.points && result.Tried() == e.cfg.points
	r := given.report
	if given.outcome() != explore.Passed && enough {
		if t := e.at(*result.FirstPass, false); t.outcome() == explore.Passed {
			r = t.report
			r.Notes = append(r.Notes, "Nothing could be told at the given inputs, so the figures are from "+result.FirstPass.Describe(e.cfg.nameOf)+".")
		}
	}
	if r == nil {
		return nil, cmp.Or(e.cfg.ctx.Err(), given.err)
	}
	r.Notes = slices.Insert(r.Notes, 0, fmt.Sprintf("Explore tried %s: %s.", count(result.Tried(), "point"), tally(result)))
	if p := result.Crash; p != nil && e.cfg.ctx.Err() == nil {
		r.Warnings = append(r.Warnings, fmt.Sprintf("The forward works at %s, but a run stops there. Mend that, or refuse such inputs. %s", p.Describe(e.cfg.nameOf), e.at(*p, true).problem()))
	}
	if err := e.cfg.ctx.Err(); err != nil {
		r.doubt("Explore was stopped early. Give it more time, or fewer points.")
		return r, err
	}
	if !enough {
		r.doubt(fmt.Sprintf("Only %d of Explore's %s could be checked, which is too few. Give inputs further inside the domain, or leave Explore out.", result.Passed, count(e.cfg.points, "point")))
	}
	return r, nil
}

// doubt turns what passed into Inconclusive.
func (r *Report) doubt(reason string) {
	r.Verdict = Inconclusive
	for k := range r.Inputs {
		if in := &r.Inputs[k]; in.Verdict == Pass {
			in.Verdict, in.Reason, in.Resolution, in.AbsResolution = Inconclusive, reason, 0, 0
		}
	}
}

func tally(r explore.Result) string {
	words := fmt.Sprintf("%d passed, %d outside the domain, %d where nothing could be told", r.Passed, r.Outside, r.Undecided)
	if r.Refused > 0 {
		words += fmt.Sprintf("; %d did not run in another dtype, shape or layout, and were drawn again in the given one", r.Refused)
	}
	return words
}
