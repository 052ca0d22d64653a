package gradcheck

import (
	"cmp"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// limits are those that the user set; 0 for the default.
type limits graph.Limits

// Gorgonia would take many minutes to compile a graph of defaultNodes, and one of defaultElements
// would take tens of gigabytes to check.
const defaultNodes, defaultElements = 50_000, 1_000_000_000

func (l limits) orDefault() graph.Limits {
	return graph.Limits{Nodes: cmp.Or(l.Nodes, defaultNodes), Elements: cmp.Or(l.Elements, defaultElements)}
}

// WithLimits sets the most nodes that a graph may have, and the most elements in all of their
// values together. A larger graph is an [ErrBadInput] at once, before its values take any memory.
// A limit of 0 keeps the default, which is 50,000 nodes and a billion elements.
func WithLimits(nodes, elements int) Option {
	return func(cfg *config) error {
		if nodes < 0 || elements < 0 {
			return failure.BadInput("WithLimits(%d, %d) is out of range; give positive limits, or 0 for a default", nodes, elements)
		}
		cfg.limits = limits{Nodes: nodes, Elements: elements}
		return nil
	}
}
