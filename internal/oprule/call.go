package oprule

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// call is an op with the operands that it gets.
type call struct {
	op       G.Op
	form     values.Form // of its result
	operands []G.Value   // never handed to the op
	roles    []string    // what a sentence calls each operand
	preface  string      // starts each sentence on the op
}

func newForwardCall(n *graph.Node, base []G.Value) *call {
	c := &call{op: n.RunnableOp(), form: n.Form}
	for k, operand := range n.Operands {
		c.operands = append(c.operands, values.Clone(base[operand]))
		c.roles = append(c.roles, fmt.Sprintf("its input %d", k))
	}
	return c
}

func (c *call) breach(format string, args ...any) Breach {
	return Breach{Text: c.preface + fmt.Sprintf(format, args...), Op: adapter.OpName(c.op)}
}

// method is one of the ways in which a machine can run an op.
type method int

const (
	byDo method = iota
	byUnsafeDo
	byUsedBuffer  // UsePreallocDo, on what an earlier run left
	byInputBuffer // UsePreallocDo, on the input that OverwritesInput names
)

func (m method) String() string {
	return [...]string{
		byDo:          "Do",
		byUnsafeDo:    "UnsafeDo",
		byUsedBuffer:  "UsePreallocDo, given a buffer that is not zero,",
		byInputBuffer: "UsePreallocDo, given as its buffer the input that OverwritesInput names,",
	}[m]
}

// has reports whether a machine could run the op by some method.
func (c *call) has(m method) bool {
	switch m {
	case byUnsafeDo:
		_, ok := c.op.(G.UnsafeDoer)
		return ok
	case byUsedBuffer:
		_, ok := c.op.(G.UsePreallocDoer)
		return ok
	case byInputBuffer:
		k := adapter.WritesOver(c.op)
		if adapter.IsGorgonias(c.op) || k < 0 || k >= len(c.operands) {
			return false
		}
		return c.operands[k].Dtype() == c.form.Dtype && slices.Equal([]int(c.operands[k].Shape()), c.form.Shape)
	}
	return true
}

// attempt is one run of an op.
type attempt struct {
	method method
	inputs []G.Value // the copies of the operands that the op was handed
	result G.Value   // the op's own value, which may change later
	value  G.Value   // a copy of it, as it was returned
	err    error
}

// staleValue stands for what a machine has left in memory that it reuses.
const staleValue = 7

// run runs the op on copies of its operands: by some method if it has that, and otherwise by Do.
func (c *call) run(m method) attempt {
	if !c.has(m) {
		m = byDo
	}
	a := attempt{method: m, inputs: cloneAll(c.operands)}
	a.err = failure.Catch(func() error {
		result, err := c.invoke(m, slices.Clone(a.inputs))
		if err != nil {
			return err
		}
		if err := values.Validate(result); err != nil {
			return fmt.Errorf("its result %w", err)
		}
		a.result = result
		a.value = values.Clone(result)
		return nil
	})
	return a
}

func (c *call) invoke(m method, inputs []G.Value) (G.Value, error) {
	switch m {
	case byUnsafeDo:
		return c.op.(G.UnsafeDoer).UnsafeDo(inputs...)
	case byUsedBuffer:
		buffer := c.form.New(slices.Repeat([]float64{staleValue}, c.form.Size()))
		return c.op.(G.UsePreallocDoer).UsePreallocDo(buffer, inputs...)
	case byInputBuffer:
		return c.op.(G.UsePreallocDoer).UsePreallocDo(inputs[c.op.OverwritesInput()], inputs...)
	}
	return c.op.Do(inputs...)
}
