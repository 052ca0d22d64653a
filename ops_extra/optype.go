package ops_extra

import (
	"fmt"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
)

// Type accepts any operands, since the op's constructor has checked them, and
// leaves the dtype open, so that one op serves a float32 graph and its float64 copy.
func (o *op) Type() hm.Type {
	types := make([]hm.Type, len(o.in)+1)
	for i := range o.in {
		types[i] = operandType(i)
	}
	types[len(o.in)] = resultType{source: operandType(o.source), rank: len(o.out)}
	return hm.NewFnType(types...)
}

// operandType avoids the Latin letters, which Gorgonia's inference uses itself.
func operandType(i int) hm.TypeVariable { return hm.TypeVariable('α' + i) }

// resultType is "rank axes of source's dtype". Gorgonia's own types cannot say
// that of a source which may be a bare scalar or a tensor with no axes.
type resultType struct {
	source hm.TypeVariable
	rank   int
}

// Apply turns into one of Gorgonia's types as soon as the source's is known.
func (t resultType) Apply(subs hm.Subs) hm.Substitutable {
	if subs == nil {
		return t
	}
	dtype, known := subs.Get(t.source)
	if !known {
		return t
	}
	switch source := dtype.(type) {
	case G.TensorType:
		dtype = source.Of
	case *G.TensorType:
		dtype = source.Of
	}
	if t.rank == 0 {
		return dtype
	}
	return G.TensorType{Dims: t.rank, Of: dtype}
}

func (t resultType) FreeTypeVar() hm.TypeVarSet { return t.source.FreeTypeVar() }
func (t resultType) Types() hm.Types            { return nil }
func (t resultType) Eq(other hm.Type) bool      { return other == hm.Type(t) }
func (t resultType) Name() string               { return "Tensor" }
func (t resultType) String() string             { return fmt.Sprintf("Tensor-%d like %v", t.rank, t.source) }

func (t resultType) Format(s fmt.State, _ rune) { _, _ = s.Write([]byte(t.String())) }

func (t resultType) Normalize(from, to hm.TypeVarSet) (hm.Type, error) {
	source, err := t.source.Normalize(from, to)
	if err != nil {
		return nil, err
	}
	return resultType{source: source.(hm.TypeVariable), rank: t.rank}, nil
}
