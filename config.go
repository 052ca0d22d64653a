package gradcheck

import (
	"context"
	"log/slog"
	"slices"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/loop"
	"github.com/gradcheck/gradcheck/internal/words"
)

// verb is the name of a function that takes options.
type verb string

const (
	verbCheck          verb = "Check"
	verbCheckGraph     verb = "CheckGraph"
	verbCheckOp        verb = "CheckOp"
	verbCompare        verb = "CompareNumericalAndAutodiffGradients"
	verbWatch          verb = "Watch"
	verbNumericalGrad  verb = "NumericalGrad"
	verbRunModel       verb = "RunModel"
	verbBuildGradModel verb = "BuildGradModel"
	verbTensorValue    verb = "CheckTensorValue"
	verbScan           verb = "Scan"
	verbRepair         verb = "Repair"
)

// The groups of verbs that many options are for.
var (
	// checkers compare the two sides, and make a Report.
	checkers = []verb{verbCheck, verbCheckGraph, verbCheckOp, verbCompare, verbWatch}
	// evaluators give one side of a check by itself.
	evaluators = []verb{verbNumericalGrad, verbRunModel}
	repairers  = []verb{verbScan, verbRepair}
	everyVerb  = slices.Concat(checkers, evaluators, repairers, []verb{verbBuildGradModel, verbTensorValue})
)

// config is what the options of one call say.
type config struct {
	verb    verb
	ctx     context.Context
	check   check.Settings
	seeded  bool // WithSeed was given
	points  int  // for Explore
	watch   loop.Options
	ignored []finding.Kind
	logger  *slog.Logger // nil for none

	unused []finding.Finding // a warning for each option that the verb does not use
}

// Gorgonia would take many minutes to compile a graph of this many nodes, and one of this many
// elements would take tens of gigabytes to check.
var defaultLimits = graph.Limits{Nodes: 50_000, Elements: 1_000_000_000}

func defaultConfig(v verb) *config {
	return &config{
		verb:   v,
		ctx:    context.Background(),
		check:  check.Settings{Seed: 1, Limits: defaultLimits},
		logger: slog.Default(),
	}
}

func configure(v verb, opts []Option) (*config, error) {
	cfg := defaultConfig(v)
	for i, opt := range opts {
		if opt == nil {
			return nil, failure.BadInput("option %d is nil; leave it out", i)
		}
		if err := opt(cfg); err != nil {
			return nil, err
		}
	}
	return cfg, nil
}

// option returns an option that only some verbs use. Any other verb still has its argument
// validated, and then gets a warning in place of the setting.
func option(name string, usedBy []verb, set func(*config) error) Option {
	return func(cfg *config) error {
		if slices.Contains(usedBy, cfg.verb) {
			return set(cfg)
		}
		if err := set(defaultConfig(cfg.verb)); err != nil {
			return err
		}
		users := make([]string, len(usedBy))
		for k, user := range usedBy {
			users[k] = string(user)
		}
		warning := finding.New(finding.UnusedOption, "%s does not use the option %s, so it has no effect here. It is for %s.",
			cfg.verb, name, words.And(users))
		if !slices.Contains(cfg.unused, warning) {
			cfg.unused = append(cfg.unused, warning)
		}
		return nil
	}
}

// configureAndLog is configure for a verb whose warnings go to the log.
func configureAndLog(v verb, opts []Option) (*config, error) {
	cfg, err := configure(v, opts)
	if err != nil || cfg.logger == nil {
		return cfg, err
	}
	for _, warning := range finding.Shown(cfg.unused, cfg.ignored) {
		cfg.logger.Warn("gradcheck: "+warning.Text, "kind", warning.Kind.String())
	}
	return cfg, nil
}
