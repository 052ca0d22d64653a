// Package explore makes points from a check's inputs, searches them for a failure, and shrinks it.
// The search knows a check only as a function from a point to an Outcome.
package explore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/opcheck"
	"github.com/gradcheck/gradcheck/internal/words"
)

// Model checks a model at its inputs and at a number of points made from them.
func Model(ctx context.Context, s check.Settings, points int, model graph.Model, inputs []G.Value) (*check.Outcome, error) {
	e := exploration{
		settings: s,
		search:   Search{Given: Point{Inputs: inputs}, Points: points, Dtypes: true},
		check: func(s check.Settings, p Point) opcheck.Result {
			outcome, err := check.Model(ctx, s, model, p.Inputs)
			return opcheck.Result{Outcome: outcome, Err: err}
		},
	}
	return e.run(ctx)
}

// exploration is a search for a point at which a check fails.
type exploration struct {
	settings check.Settings
	search   Search
	check    func(check.Settings, Point) opcheck.Result
}

func (e exploration) run(ctx context.Context) (*check.Outcome, error) {
	progress := e.settings.Progress
	e.settings.Progress = nil // the user is told of points, not of the steps of each
	given := e.check(e.settings, e.search.Given)
	refused := given.Err != nil && !errors.Is(given.Err, failure.ErrNotFinite)
	if refused || given.Stopped != nil {
		return given.Outcome, given.Err // other values would not change that
	}
	lastFailure := given
	search := e.search
	search.Seed = e.settings.Seed
	search.Progress = progress
	search.Try = func(p Point) Outcome {
		trial := e.forVerdict(p)
		outcome := e.weigh(p, trial)
		if outcome.IsFault() {
			lastFailure = trial
		}
		return outcome
	}
	var result Result
	if err := failure.Catch(func() error {
		result = search.Run(ctx, classify(given))
		return nil
	}); err != nil {
		return nil, failure.Crash("Explore was stopped: %w", err)
	}
	if result.Failure == nil {
		return e.survived(ctx, given, result)
	}
	// The full check can come out otherwise if it is cancelled, or if the model is random.
	if trial := e.inFull(*result.Failure); classify(trial).IsFault() {
		lastFailure = trial
	}
	// A shrunk point is too simple to tell an approximation from a wrong factor.
	first := given
	if !result.FromGiven {
		first = e.inFull(*result.FirstFailure)
	}
	passesEverywhere := func(s check.Settings) bool { return e.passesWith(ctx, s) }
	return e.failed(lastFailure, result).AsShownFor(first.Outcome, e.settings, passesEverywhere), ctx.Err()
}

// passesWith reports whether the exploration passes with other settings. It stops at the first fault.
func (e exploration) passesWith(ctx context.Context, s check.Settings) bool {
	e.settings = s
	atGiven := classify(e.forVerdict(e.search.Given))
	if atGiven.IsFault() {
		return false
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	search := e.search
	search.Seed = s.Seed
	search.Try = func(p Point) Outcome {
		outcome := e.weigh(p, e.forVerdict(p))
		if outcome == Failed {
			stop() // there is no need to shrink it
		}
		return outcome
	}
	result := search.Run(ctx, atGiven)
	return result.Failure == nil && e.checkedEnough(result)
}

// inFull checks a point, and explains the verdict.
func (e exploration) inFull(p Point) opcheck.Result { return e.check(e.settingsAt(p), p) }

// forVerdict checks a point as cheaply as it can.
func (e exploration) forVerdict(p Point) opcheck.Result {
	s := e.settingsAt(p)
	s.VerdictOnly = true
	return e.check(s, p)
}

func (e exploration) settingsAt(p Point) check.Settings {
	s := e.settings
	if !p.SameShapes(e.search.Given) {
		s.Upstreams = nil // they have the shapes of the given point's outputs
	}
	return s
}

// failed returns the outcome of a point that fails, with that point in words.
func (e exploration) failed(trial opcheck.Result, result Result) *check.Outcome {
	outcome := trial.Outcome
	if outcome == nil {
		crash := finding.New(finding.OpGradient, "%v", trial.Err)
		outcome = e.settings.Unrunnable(result.Failure.Inputs).With(crash)
	}
	where := finding.New(finding.ExploredFailure, "Explore found this at %s.", e.describe(*result.Failure))
	return outcome.With(where.OnInput(outcome.FirstFailing()), e.howFound(result))
}

func (e exploration) howFound(result Result) finding.Finding {
	switch {
	case result.FromGiven:
		return finding.New(finding.Explored, "The given inputs fail. The report is of the simplest that Explore found to fail too.")
	case result.Tried() == 0:
		return finding.New(finding.Explored, "Explore met a failure at point 1 of %d, and shrank it.", e.search.Points)
	}
	return finding.New(finding.Explored, "Explore met a failure at point %d of %d, and shrank it. Before that: %s.",
		result.Tried()+1, e.search.Points, tally(result))
}

// Explore needs one point in this many to be checked, or it says little of the others.
const pointsPerValid = 10

func (e exploration) checkedEnough(result Result) bool {
	points := e.search.Points
	return result.Tried() == points && result.Passed*pointsPerValid >= points
}

// survived returns the outcome of a search that found no fault. It is the given point's or, if
// nothing could be told there, that of the first point that passed.
func (e exploration) survived(ctx context.Context, given opcheck.Result, result Result) (*check.Outcome, error) {
	points := e.search.Points
	enough := e.checkedEnough(result)
	outcome := given.Outcome
	found := []finding.Finding{
		finding.New(finding.Explored, "Explore tried %s: %s.", words.Count(result.Tried(), "point"), tally(result)),
	}
	if enough && classify(given) != Passed {
		if trial := e.inFull(*result.FirstPass); classify(trial) == Passed {
			outcome = trial.Outcome
			found = append(found, finding.New(finding.Explored,
				"Nothing could be told at the given inputs, so the figures are from %s.", e.describe(*result.FirstPass)))
		}
	}
	if outcome == nil {
		return nil, cmp.Or(ctx.Err(), given.Err)
	}
	if result.Crash != nil && ctx.Err() == nil {
		found = append(found, finding.New(finding.ExploredCrash,
			"The forward works at %s, but a run stops there. Fix that, or refuse such inputs. %s",
			e.describe(*result.Crash), whyStopped(e.forVerdict(*result.Crash))))
	}
	err := ctx.Err()
	switch {
	case err != nil:
		found = append(found, tooFew("Explore was stopped early. Give it more time, or fewer points."))
	case !enough:
		found = append(found, tooFew("Only %d of Explore's %s could be checked, which is too few. "+
			"Give inputs further inside the domain, or leave Explore out.", result.Passed, words.Count(points, "point")))
	}
	return outcome.With(found...), err
}

func tooFew(format string, args ...any) finding.Finding {
	return finding.New(finding.TooFewPoints, format, args...).OnInput(finding.EveryInput)
}

func (e exploration) describe(p Point) string { return p.Describe(e.settings.NameOf) }

func whyStopped(trial opcheck.Result) string {
	if trial.Outcome == nil {
		return fmt.Sprint(trial.Err)
	}
	var sentences []string
	for _, f := range trial.Outcome.Findings {
		if f.Severity() == finding.Failure {
			sentences = append(sentences, f.Text)
		}
	}
	return strings.Join(sentences, " ")
}

func tally(r Result) string {
	text := fmt.Sprintf("%d passed, %d outside the domain, %d where nothing could be told", r.Passed, r.Outside, r.Undecided)
	if r.Refused > 0 {
		text += fmt.Sprintf("; %d did not run in another dtype, shape or layout, and were drawn again in the given one", r.Refused)
	}
	return text
}
