package explore

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/values"
)

// The shares of the points that get another form. They fall out of step with the recipes, so
// that each recipe meets each form.
const (
	dtypeShare  = 1.0 / 3
	shapeShare  = 0.4
	layoutShare = 0.12
)

// reach is the most decades by which values are scaled. Upwards it stops where a value still
// has a few digits after the point, and downwards where a product of four does not underflow.
type reach struct{ up, down float64 }

var reach64, reach32 = reach{12, 15}, reach{5, 8}

// redraws is how often a point is drawn again if it has been tried already.
const redraws = 4

// intoDomains map any number into the domains of log, of asin or a probability, and of acosh.
var intoDomains = []func(float64) float64{
	math.Abs,
	func(x float64) float64 { return math.Abs(x) / (1 + math.Abs(x)) },
	func(x float64) float64 { return 1 + math.Abs(x) },
}

type generator struct {
	Search
	anchor Point
	seen   map[uint64]bool
}

// point returns the i-th point, in the given form unless reform is set.
func (g generator) point(i int, reform bool) (p Point) {
	for attempt := range redraws {
		rng := g.Seed.Sub(draw.ForNearby).Sub(i).Sub(attempt).Rand()
		d := g.anchor.draft()
		if reform {
			d = g.reformed(d, i, rng)
		}
		e := editor{Rand: rng, draft: d, inputs: d.floats(), round: i / len(recipes), phase: g.Seed.Uniform(i % len(recipes))}
		if len(e.inputs) > 0 {
			e.jitter()
			e.signs()
			recipes[(i+attempt/2)%len(recipes)](e)
		}
		if p = d.point(); !g.seen[p.hash()] {
			break
		}
	}
	g.seen[p.hash()] = true
	return p
}

func (g generator) reformed(d draft, i int, rng *rand.Rand) draft {
	// Even sequences in place of chance, so that a hundred points leave nothing out.
	nth := func(share float64, stream int) (n int, chosen bool) {
		before := share*float64(i) + g.Seed.Uniform(-stream)
		return int(before), int(before+share) > int(before)
	}
	if n, chosen := nth(shapeShare, 2); chosen && g.Shapes {
		d = d.reshaped(n, rng)
	}
	if _, chosen := nth(dtypeShare, 4); chosen && g.Dtypes {
		d.otherDtype()
	}
	if n, chosen := nth(layoutShare, 3); chosen && g.Layouts && slices.ContainsFunc(d.forms, func(f values.Form) bool { return f.Size() > 1 }) {
		d.layout = []Layout{Transposed, Sliced}[n%2]
	}
	return d
}

// editor changes the values of a draft.
type editor struct {
	*rand.Rand
	draft  draft
	inputs [][]*float64
	round  int     // how often the recipe has been used before
	phase  float64 // where the recipe's even sequence starts
}

// recipes are taken in turn.
var recipes = []func(editor){
	func(editor) {}, // only the jitter and the signs
	editor.zeros,
	func(e editor) { e.scale(e.all(), e.reach().up*e.even()*e.even()) },
	editor.ties,
	func(e editor) { e.scale(e.all(), -e.reach().down*e.even()*e.even()) },
	editor.equalOperands,
	editor.roundNumbers,
	editor.moderateSizes,
	func(e editor) { e.scale(e.some(e.all()), e.reach().up*e.even()) },
	func(e editor) { e.scale(e.some(e.all()), -e.reach().down*e.even()) },
	editor.spread,
	func(e editor) { e.scale(e.one(), e.anyScale(0)) },
	editor.sizesAroundAScale,
	editor.largest,
}

func (e editor) all() []*float64 { return slices.Concat(e.inputs...) }
func (e editor) one() []*float64 { return e.inputs[e.IntN(len(e.inputs))] }

// some picks at least one of the elements: one alone, or up to half.
func (e editor) some(elements []*float64) []*float64 {
	elements = slices.Clone(elements)
	e.Shuffle(len(elements), func(i, j int) { elements[i], elements[j] = elements[j], elements[i] })
	if e.IntN(3) == 0 {
		return elements[:1]
	}
	return elements[:1+e.IntN((len(elements)+1)/2)]
}

// even returns a number in [0, 1). Over the rounds these fill the range with no large gap.
func (e editor) even() float64 {
	_, fraction := math.Modf(e.phase + float64(e.round)*math.Phi)
	return fraction
}

func (e editor) reach() reach {
	if slices.ContainsFunc(e.draft.forms, func(f values.Form) bool { return f.Dtype == tensor.Float32 }) {
		return reach32
	}
	return reach64
}

// anyScale returns a number of decades within reach, and some margin inside it.
func (e editor) anyScale(margin float64) float64 {
	r := e.reach()
	return margin - r.down + e.even()*(r.up+r.down-2*margin)
}

func (e editor) sign() float64 { return float64(2*e.IntN(2) - 1) }

// jitter moves every element, so that ties and zeros come only from a recipe. All move the
// same way, mostly towards zero, since a domain with a bound then keeps most points.
func (e editor) jitter() {
	stride := -0.5
	if e.IntN(4) == 0 {
		stride = 1
	}
	for _, x := range e.all() {
		if *x == 0 {
			*x = 1
		}
		*x *= 1 + stride*e.Float64()
	}
}

// signs keeps the signs half of the time, since they may be what the domain asks.
func (e editor) signs() {
	if e.IntN(2) == 0 {
		return
	}
	for _, input := range e.inputs {
		mixed, sign := len(input) > 1 && e.IntN(2) == 0, e.sign()
		for _, x := range input {
			if mixed {
				sign = e.sign()
			}
			*x = math.Copysign(*x, sign)
		}
	}
}

func (e editor) scale(elements []*float64, decades float64) {
	for _, x := range elements {
		*x *= math.Pow(10, decades)
	}
}

// alternate gives each input both signs, so that one point serves for the two.
func (e editor) alternate() {
	for _, input := range e.inputs {
		sign := e.sign()
		if len(input) == 1 {
			sign = float64(1 - e.round/2%2*2)
		}
		for _, x := range input {
			*x, sign = math.Copysign(*x, sign), -sign
		}
	}
}

// largest takes all values to the top of the range, past any threshold.
func (e editor) largest() {
	if e.scale(e.all(), e.reach().up-2*e.even()); e.round%4 != 3 {
		e.alternate()
	}
}

// moderateSizes gives each element a size of its own, in the range that training sees.
func (e editor) moderateSizes() {
	for _, x := range e.all() {
		*x = math.Copysign(math.Pow(10, 6*e.Float64()-3), *x)
	}
}

// sizesAroundAScale spreads the elements over a few decades, anywhere in the range.
func (e editor) sizesAroundAScale() {
	const width = 2
	centre := e.anyScale(width)
	for _, x := range e.all() {
		*x = math.Copysign(math.Pow(10, centre+width*(2*e.Float64()-1)), *x)
	}
}

// spread covers evenly the range in which activations have their thresholds.
func (e editor) spread() {
	top := []float64{4, 10, 10, 40}[e.round%4]
	if e.round%2 == 0 {
		e.alternate()
	}
	for _, x := range e.all() {
		*x = math.Copysign(top*e.Float64(), *x)
	}
}

// roundNumbers sets elements to the numbers that code compares with.
func (e editor) roundNumbers() {
	numbers := []float64{1, 1, 2, 2, 0.5, 3, 4, 5, 6, 10}
	elements := e.all()
	switch e.round % 4 {
	case 0:
		numbers = numbers[:1]
		e.alternate()
	case 1:
		elements = e.some(elements)
	case 2:
		e.alternate()
	}
	for _, x := range elements {
		*x = math.Copysign(numbers[e.IntN(len(numbers))], *x)
	}
}

// zeros clears some elements, one input, or all.
func (e editor) zeros() {
	for _, x := range [][]*float64{e.some(e.all()), e.one(), e.some(e.one()), e.all()}[e.round%4] {
		*x = 0
	}
}

// ties makes elements of an input equal: to its largest, its smallest, or any. Indices get
// repeats too.
func (e editor) ties() {
	byValue := func(a, b *float64) int { return cmp.Compare(*a, *b) }
	for _, input := range e.inputs {
		tied := append(e.some(input), e.some(input)...)
		to := *[]*float64{slices.MaxFunc(input, byValue), input[0], slices.MinFunc(input, byValue), tied[0]}[e.round%4]
		if e.round%4 == 1 {
			tied = input
		}
		for _, x := range tied {
			*x = to
		}
	}
	for k, data := range e.draft.data {
		if !values.IsFloat(e.draft.forms[k].Dtype) && len(data) > 1 {
			i := e.IntN(len(data))
			data[i] = data[(i+1)%len(data)]
		}
	}
}

// equalOperands copies one input into another, in all elements or in some, and now and then
// with the other sign. With one input, it makes ties.
func (e editor) equalOperands() {
	if len(e.inputs) < 2 {
		e.round += 2
		e.ties()
		return
	}
	pair := e.Perm(len(e.inputs))
	from, to := e.inputs[pair[0]], e.inputs[pair[1]]
	sign, chosen := []float64{1, 1, 1, -1}[e.round%4], e.IntN(len(to))
	for i, x := range to {
		if e.round%2 == 0 || i == chosen || e.IntN(2) == 0 {
			*x = sign * *from[i%len(from)]
		}
	}
}
