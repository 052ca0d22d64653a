package page

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/evidence"
)

// path draws a sketch as a chain of boxes. Operands that are not on the chain
// are named in the box that reads them.
func path(sketch evidence.Sketch) markup {
	chain := mainChain(sketch)
	if len(chain) == 0 {
		return ""
	}
	boxes, left := within(pathBudget, len(chain), func(i int) markup {
		if i == 0 {
			return box(sketch, chain[i], -1)
		}
		return div("display:flex;align-items:center;max-width:100%", span("padding:0 7px;opacity:0.75", "→"), box(sketch, chain[i], chain[i-1]))
	})
	return heading("Path through the graph") + div(row+";align-items:center", boxes) + more(left)
}

// mainChain returns the positions on a chain that ends at the last node: the
// one with the most culprits, and of those the longest, then the earliest.
func mainChain(sketch evidence.Sketch) []int {
	score, previous := make([]int, len(sketch)), make([]int, len(sketch))
	for i, n := range sketch {
		previous[i] = -1
		for _, j := range operands(sketch, i) {
			if score[j] > score[i] || score[j] == score[i] && j < previous[i] {
				score[i], previous[i] = score[j], j
			}
		}
		score[i]++
		if n.Culprit {
			score[i] += len(sketch)
		}
	}
	var chain []int
	for i := len(sketch) - 1; i >= 0; i = previous[i] {
		chain = append(chain, i)
	}
	slices.Reverse(chain)
	return chain
}

// operands leaves out any position that is not that of an earlier node.
func operands(sketch evidence.Sketch, i int) []int {
	return slices.DeleteFunc(slices.Clone(sketch[i].Operands), func(j int) bool { return j < 0 || j >= i })
}

func box(sketch evidence.Sketch, i, previous int) markup {
	const style = "margin:3px 0;padding:3px 9px;max-width:220px;border-radius:5px;text-align:center;border:"
	n := sketch[i]
	if n.Skipped > 0 {
		return div(style+"1px dashed "+grey+";"+quiet, label(n))
	}
	detail := shape(n.Shape)
	if others := slices.DeleteFunc(operands(sketch, i), func(j int) bool { return j == previous }); len(others) > 0 {
		detail += " · with " + list(len(others), func(k int) markup { return label(sketch[others[k]]) })
	}
	if n.Culprit {
		return div(style+"2px solid "+red+";background-color:"+redWash, div(mono+";font-weight:600", "✗ ", label(n)), div(quiet, detail))
	}
	return div(style+"1px solid "+hairline, div(mono, label(n)), div(quiet, detail))
}

func label(n evidence.Node) markup {
	if n.Skipped > 0 {
		return plural(n.Skipped, "more node")
	}
	return name(n.Label)
}
