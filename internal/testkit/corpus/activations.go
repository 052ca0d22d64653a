package corpus

import (
	"math"
	"math/rand/v2"

	"gorgonia.org/tensor"
)

var activations = []Op{
	{
		Name: "GELU", code: byElement(gelu, gelu),
		operands: []operand{batch(normal(0, 2))}, mistakes: []Mistake{droppedTerm, otherFormula},
	},
	{
		Name: "TanhGELU", code: byElement(tanhGELU, tanhGELU),
		operands: []operand{batch(normal(0, 2))}, mistakes: []Mistake{wrongConstant, droppedTerm},
	},
	{
		Name: "Mish", code: byElement(mish, mish),
		operands: []operand{batch(normal(0, 2))}, mistakes: []Mistake{droppedFactor},
	},
	{
		Name: "SELU", code: byElement(selu, selu), Kinked: true, padded: true,
		operands: []operand{batch(standard)}, mistakes: []Mistake{wrongConstant, noMask},
	},
	{
		Name: "Softplus", code: byElement(thresholdSoftplus, thresholdSoftplus),
		operands: []operand{batch(normal(0, 3))}, mistakes: []Mistake{droppedFactor},
	},
	{
		Name: "HardSwish", code: byElement(hardSwish, hardSwish), Kinked: true,
		operands: []operand{batch(normal(0, 3))}, mistakes: []Mistake{noMask, droppedTerm},
	},
	{
		Name: "Snake", code: byElement(snake, snake),
		operands: []operand{batch(normal(0, 2))}, mistakes: []Mistake{wrongConstant},
	},
	{
		Name: "Reciprocal", code: byElement(reciprocal, reciprocal),
		operands: []operand{batch(uniform(0.5, 2))}, mistakes: []Mistake{wrongPower},
	},
	{
		Name: "SafeLog", code: byElement(safeLog, safeLog), padded: true,
		operands: []operand{batch(uniform(0.01, 2))}, mistakes: []Mistake{otherFormula},
	},
	{
		Name: "Logit", code: byElement(logit, logit), Kinked: true,
		operands: []operand{batch(probabilities)}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "SwiGLU", code: byRow(swiGLU, swiGLU),
		operands: []operand{batch(standard)}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "PReLU", code: byRow(pReLU, pReLU), Kinked: true, padded: true,
		operands: []operand{batch(standard), perColumn(uniform(0.1, 0.4))}, mistakes: []Mistake{overwritten, noMask},
	},
	{
		Name: "AngularMargin", code: byElement(angularMargin, angularMargin), Kinked: true,
		operands: []operand{batch(uniform(-1, 1))}, mistakes: []Mistake{droppedFactor, otherFormula},
	},
	{
		Name: "SRGBEncoding", code: byElement(srgbEncoding, srgbEncoding), Kinked: true, padded: true,
		operands: []operand{batch(uniform(-0.1, 1.2))}, mistakes: []Mistake{noMask, wrongPower, wrongConstant},
	},
	{
		Name: "GaborWavelet", code: byElement(gaborWavelet, gaborWavelet),
		operands: []operand{batch(normal(0, 0.2))}, mistakes: []Mistake{droppedTerm, wrongSign, wrongConstant},
	},
	{
		Name: "PadeActivation", code: byRow(padeActivation, padeActivation), Kinked: true, padded: true,
		operands: []operand{batch(standard), padeNumerator, padeDenominator},
		mistakes: []Mistake{droppedTerm, droppedFactor, overwritten},
	},
}

// gelu is x·Φ(x). Its otherFormula is the slope of the approximation by tanh.
func gelu[T float](x T, m Mistake) (y, slope T) {
	cdf := (1 + erf(x/math.Sqrt2)) / 2
	density := exp(-x*x/2) / (math.Sqrt2 * math.SqrtPi)
	slope = cdf + term(x*density, m == droppedTerm)
	if m == otherFormula {
		_, slope = tanhGELU(x, Right)
	}
	return x * cdf, slope
}

func tanhGELU[T float](x T, m Mistake) (y, slope T) {
	const scale, cubic = math.Sqrt2 / math.SqrtPi, 0.044715
	t := tanh(scale * (x + cubic*x*x*x))
	inner := scale * (1 + factor[T](3, m == wrongConstant)*cubic*x*x)
	return x * (1 + t) / 2, (1+t)/2 + term(x*(1-t*t)*inner/2, m == droppedTerm)
}

func mish[T float](x T, m Mistake) (y, slope T) {
	t := tanh(softplus(x))
	return x * t, t + x*(1-t*t)*factor(sigmoid(x), m == droppedFactor)
}

func selu[T float](x T, m Mistake) (y, slope T) {
	const scale, alpha = 1.0507009873554805, 1.6732632423543772
	if x > 0 {
		return scale * x, scale
	}
	slope = scale * either[T](alpha, 1.67, m == wrongConstant) * exp(x)
	return scale * alpha * (exp(x) - 1), either(slope, scale, m == noMask)
}

// thresholdSoftplus turns into the identity where the exponential is large.
func thresholdSoftplus[T float](x T, m Mistake) (y, slope T) {
	const beta, threshold = 2, 20
	if beta*x > threshold {
		return x, 1
	}
	return log(1+exp(beta*x)) / beta, sigmoid(factor[T](beta, m == droppedFactor) * x)
}

func hardSwish[T float](x T, m Mistake) (y, slope T) {
	gate := clip(x+3, 0, 6) / 6
	slope = gate
	if abs(x) < 3 || m == noMask {
		slope += term(x/6, m == droppedTerm)
	}
	return x * gate, slope
}

// snake is x + sin²x.
func snake[T float](x T, m Mistake) (y, slope T) {
	s := sin(x)
	return x + s*s, 1 + factor[T](2, m == wrongConstant)*s*cos(x)
}

func reciprocal[T float](x T, m Mistake) (y, slope T) {
	y = 1 / (x + 1e-8)
	return y, -y * factor(y, m == wrongPower)
}

// safeLog's otherFormula has an ε that was meant for float32.
func safeLog[T float](x T, m Mistake) (y, slope T) {
	const epsilon = 1e-12
	return log(x + epsilon), 1 / (x + either[T](epsilon, 1e-4, m == otherFormula))
}

func logit[T float](x T, m Mistake) (y, slope T) {
	const epsilon = 1e-6
	p := clip(x, epsilon, 1-epsilon)
	if p == x {
		slope = 1/p + term(1/(1-p), m == droppedTerm)
	}
	return log(p / (1 - p)), slope
}

// swiGLU gates the second half of a row by the SiLU of the first.
func swiGLU[T float](in [][]T) ([]T, rowBackward[T]) {
	half := len(in[0]) / 2
	gate, value := in[0][:half], in[0][half:]
	y := tabulate(half, func(j int) T { return gate[j] * sigmoid(gate[j]) * value[j] })
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, g := range gate {
			s := sigmoid(g)
			grads[0][j] = dy[j] * value[j] * (s + term(g*s*(1-s), m == droppedTerm))
			grads[0][half+j] = dy[j] * g * s
		}
	}
}

func pReLU[T float](in [][]T) ([]T, rowBackward[T]) {
	x, leak := in[0], in[1]
	y := tabulate(len(x), func(j int) T { return max(x[j], 0) + leak[j]*min(x[j], 0) })
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, v := range x {
			grads[0][j] = dy[j]
			if v <= 0 {
				grads[0][j] *= leak[j]
			}
			grads[1][j] = term(grads[1][j], m == overwritten) + dy[j]*either(min(v, 0), v, m == noMask)
		}
	}
}

// angularMargin is ArcFace's logit for the true class. Its otherFormula is the slope of CosFace,
// which takes the margin from the cosine.
func angularMargin[T float](cosine T, m Mistake) (y, slope T) {
	const scale, margin, epsilon = 64, 0.5, 1e-7
	c := clip(cosine, -1+epsilon, 1-epsilon)
	angle := T(math.Acos(float64(c))) + margin
	if c == cosine {
		slope = scale * sin(angle) / factor(sqrt(1-c*c), m == droppedFactor)
	}
	return scale * cos(angle), either(slope, scale, m == otherFormula)
}

// srgbEncoding turns linear light into a pixel's value. Its wrongConstant is the nominal gamma of 2.2.
func srgbEncoding[T float](light T, m Mistake) (y, slope T) {
	const threshold, toeSlope, offset, gamma = 0.0031308, 12.92, 0.055, 2.4
	x := clip(light, 0, 1)
	y = toeSlope * x
	slope = toeSlope
	if x > threshold {
		y = (1+offset)*pow(x, 1/gamma) - offset
		power := 1 / either[T](gamma, 2.2, m == wrongConstant)
		slope = (1 + offset) * power * pow(x, power-term[T](1, m == wrongPower))
	}
	if x != light && m != noMask {
		slope = 0
	}
	return y, slope
}

// gaborWavelet is the real activation of wavelet implicit representations (WIRE).
func gaborWavelet[T float](x T, m Mistake) (y, slope T) {
	const frequency, sharpness = 10, 5
	envelope := exp(-sharpness * sharpness * x * x)
	y = envelope * cos(frequency*x)
	byWave := -frequency * envelope * sin(frequency*x)
	byEnvelope := -factor[T](2, m == wrongConstant) * sharpness * sharpness * x * y
	return y, either(byWave, -byWave, m == wrongSign) + term(byEnvelope, m == droppedTerm)
}

// A Padé activation starts out close to a leaky ReLU.
var (
	padeNumerator   = coefficientsNear(0.03, 0.62, 2.32, 3.05, 1.49, 0.25)
	padeDenominator = coefficientsNear(1.14, 4.39, 0.87, 0.35)
)

// coefficientsNear is a vector that training has moved a little from its first values.
func coefficientsNear(first ...float64) operand {
	return operand{
		shape: func(extent) tensor.Shape { return tensor.Shape{len(first)} },
		draw: func(rng *rand.Rand, _, col int, _ extent) float64 {
			return first[col] * (1 + 0.05*rng.NormFloat64())
		},
	}
}

// padeActivation is the learnt quotient Σaₖxᵏ / (1 + Σ|bₖxᵏ|), which has no poles. Its droppedFactor
// is the sign that comes from each absolute value.
func padeActivation[T float](in [][]T) ([]T, rowBackward[T]) {
	x, a, b := in[0], in[1], in[2]
	powers := make(matrix[T], len(x))
	denominators := make([]T, len(x))
	y := make([]T, len(x))
	for j, v := range x {
		powers[j] = []T{1}
		for k := range len(a) - 1 {
			powers[j] = append(powers[j], powers[j][k]*v)
		}
		terms := times(b, powers[j][1:])
		denominators[j] = 1 + sum(apply(terms, abs))
		y[j] = dot(a, powers[j]) / denominators[j]
	}
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, power := range powers {
			dNumerator := dy[j] / denominators[j]
			dDenominator := -dNumerator * y[j]
			if m == overwritten {
				clear(grads[1])
			}
			addTo(grads[1], dNumerator, power)
			for k := 1; k < len(a); k++ {
				grads[0][j] += dNumerator * T(k) * a[k] * power[k-1]
			}
			for k, coefficient := range b {
				direction := sign(coefficient * power[k+1])
				dTerm := dDenominator * factor(direction, m == droppedFactor)
				grads[0][j] += term(dTerm*T(k+1)*coefficient*power[k], m == droppedTerm)
				grads[2][k] += dTerm * power[k+1]
			}
		}
	}
}
