package corpus

import "math"

var heldOutElements = []Op{
	{
		Name: "AngularMargin", code: byElement(angularMargin, angularMargin), Kinked: true,
		operands: []operand{batch(uniform(-1, 1))}, mistakes: []Mistake{droppedFactor, otherFormula},
	},
	{
		Name: "SRGBEncoding", code: byElement(srgbEncoding, srgbEncoding), Kinked: true, padded: true,
		operands: []operand{batch(uniform(-0.1, 1.2))}, mistakes: []Mistake{noMask, wrongPower, wrongConstant},
	},
	{
		Name: "LorentzFactor", code: byElement(lorentzFactor, lorentzFactor),
		operands: []operand{batch(uniform(0, 0.999))}, mistakes: []Mistake{wrongPower, wrongConstant},
	},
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

// lorentzFactor takes a speed as a share of the speed of light.
func lorentzFactor[T float](speed T, m Mistake) (y, slope T) {
	y = 1 / sqrt(1-speed*speed)
	slope = speed * y * y * factor(y, m == wrongPower)
	return y, either(slope, 2*slope, m == wrongConstant)
}
