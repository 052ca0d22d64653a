package model

import (
	"os"
	"testing"

	G "gorgonia.org/gorgonia"
)

func TestRight(t *testing.T) {
	if work := os.Getenv("GOWORK"); work != "" {
		t.Errorf("GOWORK is %s", work)
	}
	OnTape(G.Tanh).Train(G.NewAdamSolver(), 4)
}

func TestWrong(t *testing.T) {
	OnTape(G.Log2).Train(G.NewAdamSolver(), 4) // @TestWrong
}
