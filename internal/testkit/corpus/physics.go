package corpus

import (
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"
)

var physics = []Op{
	{
		Name: "LennardJones", code: byElement(lennardJones, lennardJones),
		operands: []operand{batch(uniform(0.9, 2.4))}, mistakes: []Mistake{wrongConstant, wrongPower},
	},
	{
		Name: "PlanckLaw", code: byElement(planckLaw, planckLaw),
		operands: []operand{batch(uniform(2000, 7000))}, mistakes: []Mistake{otherFormula},
	},
	{
		Name: "ArrheniusRate", code: byElement(arrheniusRate, arrheniusRate),
		operands: []operand{batch(uniform(280, 340))}, mistakes: []Mistake{wrongPower},
	},
	{
		Name: "Gravity", code: whole(gravity, gravity), large: extent{40, 16},
		operands: []operand{batch(standard)}, mistakes: []Mistake{noEpsilon, droppedTerm},
	},
	{
		Name: "SpringChain", code: whole(springChain, springChain), large: extent{1500, 3},
		operands: []operand{batch(standard), parameter(uniform(0.5, 1))}, mistakes: []Mistake{overwritten, droppedFactor},
	},
	{
		Name: "Pendulum", code: byElement(pendulum, pendulum), large: largeCubic,
		operands: []operand{batch(uniform(-2, 2))}, mistakes: []Mistake{otherFormula, offByOne},
	},
	{
		Name: "HeatEquation", code: byRow(heatEquation, heatEquation),
		operands: []operand{batch(normal(300, 10)), parameter(uniform(0.1, 0.3))}, mistakes: []Mistake{offByOne, truncated},
	},
	{
		Name: "VolumeRendering", code: byRow(volumeRendering, volumeRendering), Kinked: true,
		operands: []operand{batch(normal(1, 1.5)), batch(uniform(0, 1))}, mistakes: []Mistake{noMask, droppedTerm},
	},
	{
		Name: "DiodeCurrent", code: byElement(diodeCurrent, diodeCurrent),
		operands: []operand{batch(uniform(0.4, 0.7))}, mistakes: []Mistake{wrongConstant},
	},
	{
		Name: "LorentzFactor", code: byElement(lorentzFactor, lorentzFactor),
		operands: []operand{batch(uniform(0, 0.999))}, mistakes: []Mistake{wrongPower, wrongConstant},
	},
	{
		Name: "ParticleDensity", code: whole(particleDensity, particleDensity), large: extent{120, 3},
		operands: []operand{batch(uniform(0, 1)), parameter(uniform(0.5, 0.6))}, mistakes: []Mistake{droppedTerm, droppedFactor, noMask},
	},
	{
		Name: "RodriguesRotation", code: byRow(rodriguesRotation, rodriguesRotation), large: extent{400, 3},
		operands: []operand{inSpace(0, normal(0, 0.7)), inSpace(0, standard)},
		mistakes: []Mistake{droppedTerm, otherFormula, noTranspose},
	},
	{
		Name: "TorsionEnergy", code: whole(torsionEnergy, torsionEnergy), large: extent{300, 3},
		operands: []operand{inSpace(3, helix), parameter(uniform(1, 2))},
		mistakes: []Mistake{droppedTerm, droppedFactor, wrongSign, overwritten},
	},
}

// lennardJones is the potential at a distance, in reduced units.
func lennardJones[T float](r T, m Mistake) (y, slope T) {
	squared := r*r + 1e-12
	sixth := 1 / (squared * squared * squared)
	repulsion := either[T](12, 6, m == wrongConstant) * sixth * sixth
	return 4 * (sixth*sixth - sixth), 4 * (6*sixth - repulsion) * factor(r, m == wrongPower) / squared
}

// planckLaw is the radiance at 1 µm for a temperature, in SI units. Its otherFormula is Wien's approximation.
func planckLaw[T float](kelvin T, m Mistake) (y, slope T) {
	const first, second = 1.191042972e14, 14387.77
	if kelvin <= 0 {
		return nan[T](), nan[T]()
	}
	u := second / kelvin
	y = first / expm1(u)
	return y, y * u / kelvin / factor(-expm1(-u), m == otherFormula)
}

func arrheniusRate[T float](kelvin T, m Mistake) (y, slope T) {
	const attempts, energy, gasConstant = 1e13, 75e3, 8.314
	if kelvin <= 0 {
		return nan[T](), nan[T]()
	}
	exponent := energy / (gasConstant * kelvin)
	y = attempts * exp(-exponent)
	return y, y * exponent / factor(kelvin, m == wrongPower)
}

// gravity is the softened potential energy of unit masses, one in each row.
func gravity[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const softening = 1e-2
	x := in[0]
	var energy T
	for i := range x {
		for j := range i {
			d := minus(x[i], x[j])
			energy -= 1 / sqrt(dot(d, d)+softening)
		}
	}
	return matrix[T]{{energy}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for i := range x {
			for j := range i {
				d := minus(x[i], x[j])
				force := dy[0][0] * pow(dot(d, d)+term[T](softening, m == noEpsilon), -1.5)
				addTo(grads[0][i], force, d)
				addTo(grads[0][j], -term(force, m == droppedTerm), d)
			}
		}
	}
}

// springChain is the energy of springs that join each row to the next, and have one length at rest.
func springChain[T float](in []matrix[T]) (matrix[T], backward[T]) {
	x, rest := in[0], in[1][0][0]
	links := tabulate(len(x)-1, func(i int) []T { return minus(x[i+1], x[i]) })
	lengths := tabulate(len(links), func(i int) T { return sqrt(dot(links[i], links[i]) + 1e-12) })
	stretches := shifted(lengths, -rest)
	return matrix[T]{{dot(stretches, stretches) / 2}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for i, link := range links {
			tension := dy[0][0] * stretches[i] / factor(lengths[i], m == droppedFactor)
			if m == overwritten {
				clear(grads[0][i])
			}
			addTo(grads[0][i], -tension, link)
			addTo(grads[0][i+1], tension, link)
		}
		grads[1][0][0] = -dy[0][0] * sum(stretches)
	}
}

// pendulum is the angle after some steps of the symplectic Euler method, from rest. Its otherFormula
// takes the angle to be small.
func pendulum[T float](angle T, m Mistake) (y, slope T) {
	const steps, dt, stiffness = 20, 0.05, 9.81
	var speed, speedSlope T
	slope = 1
	for step := range steps {
		if step > 0 || m != offByOne {
			speedSlope -= dt * stiffness * factor(cos(angle), m == otherFormula) * slope
			slope += dt * speedSlope
		}
		speed -= dt * stiffness * sin(angle)
		angle += dt * speed
	}
	return angle, slope
}

// heatEquation takes explicit steps on a ring, with a learnt diffusivity.
func heatEquation[T float](in [][]T) ([]T, rowBackward[T]) {
	const steps = 5
	rate := in[1][0]
	laplacian := func(u []T) []T {
		n := len(u)
		return tabulate(n, func(j int) T { return u[(j+n-1)%n] - 2*u[j] + u[(j+1)%n] })
	}
	advance := func(u []T) []T {
		next := slices.Clone(u)
		addTo(next, rate, laplacian(u))
		return next
	}
	states := [][]T{in[0]}
	for t := range steps {
		states = append(states, advance(states[t]))
	}
	return states[steps], func(dy []T, grads [][]T, m Mistake) {
		for t := steps - 1; t >= either(0, 1, m == truncated); t-- {
			grads[1][0] += dot(dy, laplacian(states[either(t, t+1, m == offByOne)]))
			dy = advance(dy)
		}
		copy(grads[0], dy)
	}
}

// volumeRendering is the colour of a ray through samples of density and colour, as in NeRF.
func volumeRendering[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-10
	densities, colours := in[0], in[1]
	spacing := 2 / T(len(densities))
	opacities := apply(densities, func(d T) T { return 1 - exp(-max(d, 0)*spacing) })
	light := []T{1}
	for j, a := range opacities {
		light = append(light, light[j]*(1-a+epsilon))
	}
	return []T{dot(times(opacities, light), colours)}, func(dy []T, grads [][]T, m Mistake) {
		var behind T // the colour of what lies behind a sample
		for j := len(densities) - 1; j >= 0; j-- {
			a := opacities[j]
			if densities[j] > 0 || m == noMask {
				clearness := exp(-max(densities[j], 0) * spacing)
				grads[0][j] = dy[0] * light[j] * (colours[j] - term(behind, m == droppedTerm)) * clearness * spacing
			}
			grads[1][j] = dy[0] * light[j] * a
			behind = a*colours[j] + (1-a+epsilon)*behind
		}
	}
}

// diodeCurrent is Shockley's equation.
func diodeCurrent[T float](volts T, m Mistake) (y, slope T) {
	const saturation, thermal = 1e-12, 0.02585
	growth := exp(volts / thermal)
	return saturation * (growth - 1), saturation * growth / either[T](thermal, 0.026, m == wrongConstant)
}

// lorentzFactor takes a speed as a share of the speed of light.
func lorentzFactor[T float](speed T, m Mistake) (y, slope T) {
	y = 1 / sqrt(1-speed*speed)
	slope = speed * y * y * factor(y, m == wrongPower)
	return y, either(slope, 2*slope, m == wrongConstant)
}

// cubicSpline is the usual kernel of smoothed-particle hydrodynamics, which ends at 2.
func cubicSpline[T float](q T, m Mistake) (y, slope T) {
	if q < 1 {
		return 1 - 1.5*q*q + 0.75*q*q*q, 2.25*q*q - 3*q
	}
	rest := max(2-q, 0)
	return rest * rest * rest / 4, -0.75 * either(rest*rest, (2-q)*(2-q), m == noMask)
}

// particleDensity is the density at each particle of a fluid, up to a constant. It takes a position
// in each row, and the smoothing length.
func particleDensity[T float](in []matrix[T]) (matrix[T], backward[T]) {
	x, h := in[0], in[1][0][0]
	dimensions := T(x.cols())
	volume := pow(h, dimensions)
	densities := make([]T, len(x))
	for i := range x {
		for j := range x {
			weight, _ := cubicSpline(euclidean(minus(x[i], x[j]))/h, Right)
			densities[i] += weight / volume
		}
	}
	return matrix[T]{densities}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for i, dDensity := range dy[0] {
			grads[1][0][0] -= dDensity * dimensions * densities[i] / h
			for j := range x {
				offset := minus(x[i], x[j])
				distance := euclidean(offset)
				if distance == 0 {
					continue
				}
				_, slope := cubicSpline(distance/h, m)
				dDistance := dDensity * slope / volume / factor(h, m == droppedFactor)
				addTo(grads[0][i], dDistance/distance, offset)
				addTo(grads[0][j], -term(dDistance/distance, m == droppedTerm), offset)
				grads[1][0][0] -= dDistance * distance / h
			}
		}
	}
}

// inSpace has a vector of three dimensions for each row of a batch, and for some rows more.
func inSpace(extraRows int, d distribution) operand {
	return operand{draw: d, shape: func(e extent) tensor.Shape { return tensor.Shape{e.rows + extraRows, 3} }}
}

func cross[T float](a, b []T) []T {
	return []T{
		a[1]*b[2] - a[2]*b[1],
		a[2]*b[0] - a[0]*b[2],
		a[0]*b[1] - a[1]*b[0],
	}
}

// rodriguesCoefficients returns sin θ/θ and (1 − cos θ)/θ², with their slopes by θ². Near 0 it uses their series.
func rodriguesCoefficients[T float](squaredAngle T) (first, second, firstSlope, secondSlope T) {
	const smallSquare = 1e-6
	if squaredAngle < smallSquare {
		return 1 - squaredAngle/6, 0.5 - squaredAngle/24, -1.0 / 6, -1.0 / 24
	}
	angle := sqrt(squaredAngle)
	first = sin(angle) / angle
	second = (1 - cos(angle)) / squaredAngle
	firstSlope = (cos(angle) - first) / (2 * squaredAngle)
	secondSlope = (first - 2*second) / (2 * squaredAngle)
	return first, second, firstSlope, secondSlope
}

// rodriguesRotation takes a rotation vector and the point that it turns. Its droppedTerm takes the angle
// for a constant, and its otherFormula is the slope by a small further rotation.
func rodriguesRotation[T float](in [][]T) ([]T, rowBackward[T]) {
	rotation, point := in[0], in[1]
	first, second, firstSlope, secondSlope := rodriguesCoefficients(dot(rotation, rotation))
	once := cross(rotation, point)
	twice := cross(rotation, once)
	y := scaled(once, first)
	addTo(y, second, twice)
	addTo(y, 1, point)
	return y, func(dy []T, grads [][]T, m Mistake) {
		dTwice := scaled(dy, second)
		dOnce := cross(dTwice, rotation)
		addTo(dOnce, either(first, -first, m == noTranspose), dy)
		addTo(grads[1], 1, dy)
		addTo(grads[1], 1, cross(dOnce, rotation))
		if m == otherFormula {
			copy(grads[0], cross(y, dy))
			return
		}
		dSquaredAngle := firstSlope*dot(dy, once) + secondSlope*dot(dy, twice)
		addTo(grads[0], 1, cross(once, dTwice))
		addTo(grads[0], 1, cross(point, dOnce))
		addTo(grads[0], term(2*dSquaredAngle, m == droppedTerm), rotation)
	}
}

// helix places the α-carbons of a protein's helix, in ångströms, with thermal noise.
func helix(rng *rand.Rand, row, col int, _ extent) float64 {
	const radius, turn, rise = 2.3, 100 * math.Pi / 180, 1.5
	residue := float64(row)
	position := []float64{radius * cos(turn*residue), radius * sin(turn*residue), rise * residue}
	return position[col] + 0.3*rng.NormFloat64()
}

// dihedral is the angle between the planes of the first three and the last three of four atoms.
// Its slopes have no pole at the angles 0 and π. Its droppedTerm takes the bonds to meet at right angles.
func dihedral[T float](atoms matrix[T]) (angle T, slopes func(m Mistake) matrix[T]) {
	firstArm := minus(atoms[0], atoms[1])
	axis := minus(atoms[1], atoms[2])
	lastArm := minus(atoms[3], atoms[2])
	firstNormal := cross(firstArm, axis)
	lastNormal := cross(lastArm, axis)
	length := euclidean(axis)
	firstSquare := dot(firstNormal, firstNormal)
	lastSquare := dot(lastNormal, lastNormal)
	if firstSquare == 0 || lastSquare == 0 { // three atoms in a line span no plane
		return 0, func(Mistake) matrix[T] { return zeros[T](len(atoms), atoms.cols()) }
	}
	opposite := dot(cross(lastNormal, firstNormal), axis) / length
	adjacent := dot(firstNormal, lastNormal)
	angle = T(math.Atan2(float64(opposite), float64(adjacent)))
	return angle, func(m Mistake) matrix[T] {
		byFirst := scaled(firstNormal, -length/firstSquare)
		byLast := scaled(lastNormal, length/lastSquare)
		firstLean := term(dot(firstArm, axis)/(length*length), m == droppedTerm)
		lastLean := term(dot(lastArm, axis)/(length*length), m == droppedTerm)
		byAxis := scaled(byFirst, -firstLean)
		addTo(byAxis, either(-lastLean, lastLean, m == wrongSign), byLast)
		bySecond := minus(byAxis, byFirst)
		byThird := minus(scaled(byAxis, -1), byLast)
		return matrix[T]{byFirst, bySecond, byThird, byLast}
	}
}

// torsionEnergy is Σ k·(1 + cos 3φ) over the dihedral angles of a chain. It takes an atom in each row, and k.
func torsionEnergy[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const multiplicity = 3
	atoms, barrier := in[0], in[1][0][0]
	angles := make([]T, len(atoms)-3)
	slopes := make([]func(Mistake) matrix[T], len(angles))
	var strain T
	for i := range angles {
		angles[i], slopes[i] = dihedral(atoms[i : i+4])
		strain += 1 + cos(multiplicity*angles[i])
	}
	return matrix[T]{{barrier * strain}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for i, angle := range angles {
			dAngle := -dy[0][0] * barrier * sin(multiplicity*angle) * factor[T](multiplicity, m == droppedFactor)
			for k, slope := range slopes[i](m) {
				if m == overwritten {
					clear(grads[0][i+k])
				}
				addTo(grads[0][i+k], dAngle, slope)
			}
		}
		grads[1][0][0] = dy[0][0] * strain
	}
}
