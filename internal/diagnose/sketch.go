package diagnose

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/verify"
)

func sketchNode(n *graph.Node, culprit bool) evidence.Node {
	label := n.Label()
	if n.Kind == graph.Apply {
		label = n.FuncName()
	}
	return evidence.Node{Label: label, Shape: n.Form.Shape, Culprit: culprit}
}

// path draws one way from a failing input, through the first culprit if there is
// one, to an output. Long stretches between those are left out.
func path(p *graph.Program, inputs []verify.Input, culprits []Fault) (sketch evidence.Sketch) {
	var failing []int
	for k, in := range inputs {
		if in.Wrong {
			failing = append(failing, p.Inputs[k])
		}
	}
	if len(failing) == 0 {
		return nil
	}
	nodes, on, through := p.Nodes, p.Between(failing...), failing[0]
	if len(culprits) > 0 && on[culprits[0].Node] {
		through = culprits[0].Node
	}
	way := []int{through}
	for {
		k := slices.IndexFunc(nodes[way[0]].Operands, func(i int) bool { return on[i] })
		if k < 0 {
			break
		}
		way = slices.Insert(way, 0, nodes[way[0]].Operands[k])
	}
	centre := len(way) - 1
	for i := through + 1; i < len(nodes); i++ {
		if on[i] && slices.Contains(nodes[i].Operands, way[len(way)-1]) {
			way = append(way, i)
		}
	}
	for j, i := range way {
		node := sketchNode(&nodes[i], slices.ContainsFunc(culprits, func(f Fault) bool { return f.Node == i }))
		if len(way) > 12 && j > 1 && j < len(way)-2 && (j < centre-2 || j > centre+2) {
			if last := &sketch[len(sketch)-1]; last.Skipped > 0 {
				last.Skipped++
				continue
			}
			node = evidence.Node{Skipped: 1}
		}
		if len(sketch) > 0 {
			node.Operands = []int{len(sketch) - 1}
		}
		sketch = append(sketch, node)
	}
	return sketch
}

// around draws a node with its nearest operands and readers.
func around(nodes []graph.Node, centre int) (sketch evidence.Sketch) {
	const most = 6
	near := []int{centre}
	for _, operand := range nodes[centre].Operands[:min(most, len(nodes[centre].Operands))] {
		near = append(near, operand)
		near = append(near, nodes[operand].Operands[:min(2, len(nodes[operand].Operands))]...)
	}
	for i, readers := centre+1, 0; i < len(nodes) && readers < most; i++ {
		if slices.Contains(nodes[i].Operands, centre) {
			near, readers = append(near, i), readers+1
		}
	}
	slices.Sort(near)
	near = slices.Compact(near)
	for _, i := range near {
		node := sketchNode(&nodes[i], i == centre)
		for _, operand := range nodes[i].Operands {
			if j, ok := slices.BinarySearch(near, operand); ok {
				node.Operands = append(node.Operands, j)
			}
		}
		sketch = append(sketch, node)
	}
	return sketch
}
