package oracle

// kink is an operation that sits exactly where x meets at. All three are positions on the tape.
type kink struct{ position, x, at int32 }

// Pieces are the smooth pieces of a cost that meet at a point where it sits on kinks.
type Pieces struct {
	cost      Num
	variables [][]Num
	tape      []entry
	kinks     []kink
}

// PiecesOf returns the pieces of cost, as a function of some variables. That uses up cost's
// arithmetic and all its numbers.
func PiecesOf(cost Num, variables ...[]Num) *Pieces {
	return &Pieces{cost: cost, variables: variables, tape: cost.in.tape, kinks: cost.in.kinks}
}

// Gradient returns the gradient of the piece that the variables enter when they move in a direction.
func (p *Pieces) Gradient(direction [][]float64) [][]Derivative {
	rates := make([]float64, len(p.tape)+1) // at which each number moves
	for k, list := range p.variables {
		for i, x := range list {
			rates[x.position] = direction[k][i]
		}
	}
	kinks := p.kinks
	for i := range p.tape {
		e := &p.tape[i]
		position := int32(i + 1)
		if len(kinks) > 0 && kinks[0].position == position {
			e.takeSide(rates[kinks[0].x] > rates[kinks[0].at])
			kinks = kinks[1:]
		}
		for k, operand := range e.operands {
			if rates[operand] != 0 && e.slopes[k] != 0 { // what does not move may have no finite slope
				rates[position] += e.slopes[k] * rates[operand]
			}
		}
	}
	return backward(p.tape, p.cost, p.variables)
}

// takeSide turns a kink into one of its two sides.
func (e *entry) takeSide(above bool) {
	e.slack = 0
	e.slopes = [2]float64{1, 0}
	if above {
		e.slopes = [2]float64{0, 1}
	}
}
