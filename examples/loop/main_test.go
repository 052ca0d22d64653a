package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/gradcheck/gradcheck"
)

func TestTheMistakesAreFoundInTurn(t *testing.T) {
	if _, err := watch(adamW(), false); !errors.Is(err, gradcheck.ErrWrongGradient) || !strings.Contains(err.Error(), "Reset") {
		t.Errorf("without Reset: %v", err)
	}
	if w, err := watch(adamW(), true); err != nil || !strings.Contains(strings.Join(w.Report().Warnings, ""), "AdamW") {
		t.Errorf("with AdamW: %v\n%v", err, w)
	}
}

func TestTheFixedLoopLearns(t *testing.T) {
	n := newNetwork()
	w := gradcheck.Watch(adam(), n.cost)
	if err := errors.Join(n.train(w, true), w.Report().Err()); err != nil || len(w.Report().Warnings) > 0 {
		t.Errorf("%v\n%v", err, w)
	}
	if cost := n.cost.Value().Data().(float64); cost > 0.01 {
		t.Errorf("the cost is still %v", cost)
	}
}
