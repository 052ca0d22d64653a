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

var (
	reach64 = reach{up: 12, down: 15}
	reach32 = reach{up: 5, down: 8}
)

// redraws is how often a point is drawn again if it has been tried already.
const redraws = 4

// intoDomains map any number into the domains of log, of asin or a probability, and of acosh.
var intoDomains = []func(float64) float64{
	math.Abs,
	func(x float64) float64 { return math.Abs(x) / (1 + math.Abs(x)) },
	func(x float64) float64 { return 1 + math.Abs(x) },
}

// generator makes the points of a search.
type generator struct {
	search Search
	anchor Point           // the point that the others are made from
	seen   map[uint64]bool // by hash
}

// point returns the i-th point, in the given form unless reform is set.
func (g generator) point(i int, reform bool) Point {
	var p Point
	for attempt := range redraws {
		p = g.draw(i, attempt, reform)
		if !g.seen[p.hash()] {
			break
		}
	}
	g.seen[p.hash()] = true
	return p
}

// draw makes one attempt at the i-th point. Every second attempt goes on to the next recipe.
func (g generator) draw(i, attempt int, reform bool) Point {
	seed := g.search.Seed
	rng := seed.Sub(draw.ForNearby).Sub(i).Sub(attempt).Rand()
	d := g.anchor.draft()
	if reform {
		d = g.reformed(d, i, rng)
	}
	e := editor{
		rng:    rng,
		draft:  d,
		inputs: d.floats(),
		round:  i / len(recipes),
		phase:  seed.Uniform(i % len(recipes)),
	}
	if len(e.inputs) > 0 {
		e.jitter()
		e.signs()
		recipe := recipes[(i+attempt/2)%len(recipes)]
		recipe(e)
	}
	return d.point()
}

// The seed's streams that say where each even sequence starts.
const (
	shapeStream  = -2
	layoutStream = -3
	dtypeStream  = -4
)

// reformed gives the draft of the i-th point another shape, dtype or layout, if it is its turn.
func (g generator) reformed(d draft, i int, rng *rand.Rand) draft {
	earlier, chosen := g.choose(i, shapeShare, shapeStream)
	if chosen && g.search.Shapes {
		d = d.reshaped(earlier, rng)
	}
	_, chosen = g.choose(i, dtypeShare, dtypeStream)
	if chosen && g.search.Dtypes {
		d.otherDtype()
	}
	earlier, chosen = g.choose(i, layoutShare, layoutStream)
	hasTensor := slices.ContainsFunc(d.forms, func(f values.Form) bool { return f.Size() > 1 })
	if chosen && g.search.Layouts && hasTensor {
		d.layout = []Layout{Transposed, Sliced}[earlier%2]
	}
	return d
}

// choose reports whether the i-th point is among some share of the points, and how many earlier ones
// are. They are evenly spaced and not left to chance, so that a hundred points leave nothing out.
func (g generator) choose(i int, share float64, stream int) (earlier int, chosen bool) {
	before := share*float64(i) + g.search.Seed.Uniform(stream)
	return int(before), int(before+share) > int(before)
}

// editor changes the values of a draft.
type editor struct {
	rng    *rand.Rand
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
func (e editor) one() []*float64 { return e.inputs[e.rng.IntN(len(e.inputs))] }

// some picks at least one of the elements: one alone, or up to half.
func (e editor) some(elements []*float64) []*float64 {
	elements = slices.Clone(elements)
	e.rng.Shuffle(len(elements), func(i, j int) { elements[i], elements[j] = elements[j], elements[i] })
	if e.rng.IntN(3) == 0 {
		return elements[:1]
	}
	return elements[:1+e.rng.IntN((len(elements)+1)/2)]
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

func (e editor) sign() float64 { return float64(2*e.rng.IntN(2) - 1) }

// jitter moves every element, so that ties and zeros come only from a recipe. All move the
// same way, mostly towards zero, since a domain with a bound then keeps most points.
func (e editor) jitter() {
	stride := -0.5
	if e.rng.IntN(4) == 0 {
		stride = 1
	}
	for _, x := range e.all() {
		if *x == 0 {
			*x = 1
		}
		*x *= 1 + stride*e.rng.Float64()
	}
}

// signs keeps the signs half of the time, since they may be what the domain asks.
func (e editor) signs() {
	if e.rng.IntN(2) == 0 {
		return
	}
	for _, input := range e.inputs {
		mixed := len(input) > 1 && e.rng.IntN(2) == 0
		sign := e.sign()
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
			// A single element can have only one, so it takes each for two rounds.
			sign = []float64{1, 1, -1, -1}[e.round%4]
		}
		for _, x := range input {
			*x = math.Copysign(*x, sign)
			sign = -sign
		}
	}
}

// largest takes all values to the top of the range, past any threshold.
func (e editor) largest() {
	e.scale(e.all(), e.reach().up-2*e.even())
	if e.round%4 != 3 {
		e.alternate()
	}
}

// moderateSizes gives each element a size of its own, in the range that training sees.
func (e editor) moderateSizes() {
	for _, x := range e.all() {
		*x = math.Copysign(math.Pow(10, 6*e.rng.Float64()-3), *x)
	}
}

// sizesAroundAScale spreads the elements over a few decades, anywhere in the range.
func (e editor) sizesAroundAScale() {
	const width = 2
	centre := e.anyScale(width)
	for _, x := range e.all() {
		*x = math.Copysign(math.Pow(10, centre+width*(2*e.rng.Float64()-1)), *x)
	}
}

// spread covers evenly the range in which activations have their thresholds.
func (e editor) spread() {
	top := []float64{4, 10, 10, 40}[e.round%4]
	if e.round%2 == 0 {
		e.alternate()
	}
	for _, x := range e.all() {
		*x = math.Copysign(top*e.rng.Float64(), *x)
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
		*x = math.Copysign(numbers[e.rng.IntN(len(numbers))], *x)
	}
}

// zeros clears some elements, one input, or all.
func (e editor) zeros() {
	choices := [][]*float64{e.some(e.all()), e.one(), e.some(e.one()), e.all()}
	for _, x := range choices[e.round%4] {
		*x = 0
	}
}

// ties makes elements of an input equal: to its largest, its smallest, or any. Indices get
// repeats too.
func (e editor) ties() {
	byValue := func(a, b *float64) int { return cmp.Compare(*a, *b) }
	for _, input := range e.inputs {
		tied := append(e.some(input), e.some(input)...)
		var to float64
		switch e.round % 4 {
		case 0:
			to = *slices.MaxFunc(input, byValue)
		case 1:
			to = *input[0]
			tied = input
		case 2:
			to = *slices.MinFunc(input, byValue)
		case 3:
			to = *tied[0]
		}
		for _, x := range tied {
			*x = to
		}
	}
	for k, data := range e.draft.data {
		if !values.IsFloat(e.draft.forms[k].Dtype) && len(data) > 1 {
			i := e.rng.IntN(len(data))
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
	pair := e.rng.Perm(len(e.inputs))
	from := e.inputs[pair[0]]
	to := e.inputs[pair[1]]
	sign := []float64{1, 1, 1, -1}[e.round%4]
	copiesAll := e.round%2 == 0
	surelyCopied := e.rng.IntN(len(to))
	for i, x := range to {
		if copiesAll || i == surelyCopied || e.rng.IntN(2) == 0 {
			*x = sign * *from[i%len(from)]
		}
	}
}
