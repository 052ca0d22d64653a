package finding

import "slices"

// Kind is a row of the table of findings. Reports list findings in the table's order.
type Kind int

// The kinds. The table below explains each.
const (
	// Failures.

	NotFinite Kind = iota
	SolverGradient
	DisturbedRun
	OverwrittenWeight
	OpRule
	OpGradient
	KinksMeet
	WrongDirection
	MachineFault
	KnownSuspect
	ExploredFailure

	// Doubts.

	NotChecked
	TooFewPoints
	Stopped

	// Warnings on training.

	WeightsNotMoved
	GradientStaysZero
	GradientVanishes
	GradientExplodes
	UncheckedLearnable
	UntrainedLearnable
	RepeatedLearnable
	NonFiniteWeight
	UncheckedStep
	EvalMode
	OldMachine
	SolverFault

	// Warnings on a check.

	HiddenFault
	LowResolution
	RoundedGradient
	SlopeOutsideKinks
	UnusedInput
	ZeroGradient
	ModeNotRestored
	MergedInputs
	UnnamedInput
	SharedLogSoftMax
	OtherMachine
	UnfilledGradient
	MachineValue
	OverwrittenGradient
	WrongValue
	UninstalledGradient
	OwnVariables
	FragileRun
	OmittedLearnable
	ForeignGradient
	GradientNotRun
	SharedGradient
	SecondRoot
	CostReadTwice
	ModeNotSet
	ExploredCrash
	UnusedOption

	// Notes.

	Explored
	TermsCancel
	SmallError
	DeliberateGradient
	RebuiltGradient
	Float32Differences
	RandomWeights
	OpUses
	CopyChecked
	OneStep
	FrozenLearnables
	SolverOptions
)

// Row describes a kind. docs/findings.md is written from the rows.
type Row struct {
	// Name is what users see and pass to Ignore, so it must never change.
	Name     string
	Severity Severity
	Meaning  string
	Cure     string // empty if there is nothing to do
}

// Severity says what a finding of this kind does to the verdict.
func (k Kind) Severity() Severity { return table[k].Severity }

// String returns the kind's stable name.
func (k Kind) String() string { return table[k].Name }

// Named returns the kind that has a name, if there is one.
func Named(name string) (Kind, bool) {
	position := slices.IndexFunc(table[:], func(row Row) bool { return row.Name == name })
	return Kind(position), position >= 0
}
