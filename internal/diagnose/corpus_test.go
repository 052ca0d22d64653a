package diagnose_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/testkit/corpus"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
)

var allPatterns = flag.Bool("patterns.all", false, "try every mistake of the corpus in both dtypes, and not a sample")

// plantedBy lists, for the words of some patterns and remedies, the only planted mistakes that they are true of.
var plantedBy = map[string][]corpus.Mistake{
	"flipped sign":               {"flipped-sign", "wrong-sign"},
	"constant factor":            {"two-percent", "barely-wrong", "dropped-factor", "wrong-constant", "off-by-one"},
	"The factor equals":          {"dropped-factor"},
	"ends one element early":     {"last-missed"},
	"is not added up":            {"overwritten", "truncated"},
	"lacks some terms":           {"overwritten", "truncated", "dropped-term"},
	"terms of the other outputs": {"truncated", "dropped-term"},
	"product rule":               {"dropped-term"},
	"is the true gradient":       {"wrong-power"},
	"formula needs":              {"other-formula"},
	"reciprocal":                 {"other-formula"},
	"transpose":                  {"no-transpose"},
	"is shifted":                 {"off-by-one"},
	"extra term":                 {"off-by-one", "no-mask", "no-transpose"}, // the second, of a masked matrix
	"true gradient is zero":      {"no-mask"},
	"from run to run":            nil,
	"without the upstream":       nil,
	"is not proportional":        nil,
	"ignores its upstream":       nil,
	"is swapped":                 nil,
	"the op's slope is left out": {"dropped-term"}, // of a slope 1 − t
	"output as its slope":        nil,
}

// explainedShare counts the culprits, and those of them that have a pattern.
type explainedShare struct{ culprits, patterns int }

func TestNoPatternContradictsThePlantedMistake(t *testing.T) {
	const sampleShare = 9 // one in so many cases is tried by default
	listed := 0
	shares := map[string]*explainedShare{"own": {}, "common": {}}
	common := corpus.Op{}.Mistakes()
	for _, op := range corpus.Ops() {
		for _, mistake := range op.Mistakes() {
			for _, form := range []corpus.Form{corpus.NewOp64, corpus.Op32} {
				listed++
				if !*allPatterns && listed%sampleShare != 0 {
					continue
				}
				share := shares["own"]
				if slices.Contains(common, mistake) {
					share = shares["common"]
				}
				share.try(t, op.Case(corpus.Setting{Form: form, Size: corpus.Small, Mistake: mistake}))
			}
		}
	}
	t.Logf("a pattern for %v mistakes in an op's own formula, and for %v that fit any op", shares["own"], shares["common"])
}

func (s *explainedShare) String() string { return fmt.Sprint(s.patterns, " of ", s.culprits) }

func (s *explainedShare) try(t *testing.T, c *corpus.Case) {
	outcome, err := check.Model(scoped.Context(t), check.Settings{Seed: 1}, c.Model, c.Inputs())
	if err != nil {
		t.Fatalf("%v: %v", c, err)
	}
	for _, culprit := range outcome.Culprits {
		s.culprits++
		if culprit.Pattern != "" {
			s.patterns++
		}
		if culprit.OwnError == nil {
			t.Errorf("%v: the culprit has no error of its own", c)
		}
		text := culprit.Pattern + " " + culprit.Remedy
		for words, mistakes := range plantedBy {
			if strings.Contains(text, words) && !slices.Contains(mistakes, c.Mistake) {
				t.Errorf("%v: got %q", c, text)
			}
		}
	}
}
