package corpus

import (
	"math"
	"math/rand/v2"

	"gorgonia.org/tensor"
)

var heldOutGeometry = []Op{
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
	{
		Name: "MatrixLogarithm", code: whole(matrixLogarithm, matrixLogarithm), large: extent{16, 16},
		operands: []operand{square(correlations)}, mistakes: []Mistake{droppedTerm, otherFormula, noTranspose},
	},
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
	const epsilon = 1e-12
	firstArm := minus(atoms[0], atoms[1])
	axis := minus(atoms[1], atoms[2])
	lastArm := minus(atoms[3], atoms[2])
	firstNormal := cross(firstArm, axis)
	lastNormal := cross(lastArm, axis)
	length := max(euclidean(axis), epsilon)
	opposite := dot(cross(lastNormal, firstNormal), axis) / length
	adjacent := dot(firstNormal, lastNormal)
	angle = T(math.Atan2(float64(opposite), float64(adjacent)))
	return angle, func(m Mistake) matrix[T] {
		byFirst := scaled(firstNormal, -length/max(dot(firstNormal, firstNormal), epsilon))
		byLast := scaled(lastNormal, length/max(dot(lastNormal, lastNormal), epsilon))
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

// correlations make a positive definite matrix, in which neighbouring features are alike.
func correlations(rng *rand.Rand, row, col int, e extent) float64 {
	return pow(0.6, abs(float64(row-col))) + 0.2*weights(rng, row, col, e)
}

// turnRows applies a plane rotation to two rows.
func turnRows[T float](first, second []T, cosine, sine T) {
	for j, v := range first {
		first[j] = cosine*v - sine*second[j]
		second[j] = sine*v + cosine*second[j]
	}
}

// symmetricEigen uses the cyclic Jacobi method. It returns one eigenvector in each row.
func symmetricEigen[T float](a matrix[T]) (eigenvalues []T, vectors matrix[T]) {
	a = a.clone()
	vectors = identity[T](len(a))
	negligible := machineEpsilon[T]() * euclidean(a.elements()) / T(len(a))
	for range mostIterations {
		isDiagonal := true
		for p := range a {
			for q := range p {
				needsRotation := abs(a[p][q]) > negligible // false for a NaN, which must end the sweeps too
				if !needsRotation {
					continue
				}
				isDiagonal = false
				angle := T(math.Atan(float64(2*a[p][q]/(a[q][q]-a[p][p])))) / 2
				cosine, sine := cos(angle), sin(angle)
				turnRows(vectors[p], vectors[q], cosine, sine)
				turnRows(a[p], a[q], cosine, sine)
				for _, row := range a {
					turnRows(row[p:p+1], row[q:q+1], cosine, sine)
				}
				a[p][q], a[q][p] = 0, 0
			}
		}
		if isDiagonal {
			break
		}
	}
	return tabulate(len(a), func(i int) T { return a[i][i] }), vectors
}

// logSecant is the slope of the logarithm between two values. For close ones the quotient would cancel.
func logSecant[T float](a, b T) T {
	if abs(a-b) < sqrt(machineEpsilon[T]())*a {
		return 2 / (a + b)
	}
	return (log(a) - log(b)) / (a - b)
}

// matrixLogarithm is that of a covariance matrix, as in log-Euclidean pooling. Its droppedTerm takes the
// eigenvectors for constants, and its otherFormula is that of a scalar.
func matrixLogarithm[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const jitter = 1e-6
	symmetric := in[0].plus(in[0].transposed()).scaled(0.5)
	eigenvalues, vectors := symmetricEigen(symmetric)
	eigenvalues = shifted(eigenvalues, jitter)
	columns := vectors.transposed()
	logarithms := zeros[T](len(vectors), len(vectors))
	for i, eigenvalue := range eigenvalues {
		logarithms[i][i] = log(eigenvalue)
	}
	return columns.mul(logarithms).mul(vectors), func(dy matrix[T], grads []matrix[T], m Mistake) {
		inEigenbasis := vectors.mul(dy).mul(columns)
		for i, row := range inEigenbasis {
			for j := range row {
				slope := either(logSecant(eigenvalues[i], eigenvalues[j]), 1/eigenvalues[j], m == otherFormula)
				row[j] *= term(slope, i != j && m == droppedTerm)
			}
		}
		dSymmetric := columns.mul(inEigenbasis).mul(vectors)
		grads[0] = dSymmetric.plus(adjoint(dSymmetric, m)).scaled(0.5)
	}
}
