package corpus

import (
	"math"
	"math/rand/v2"
)

var linearAlgebra = []Op{
	{
		Name: "Inverse", code: whole(inverse, inverse), large: largeCubic,
		operands: []operand{square(dominantDiagonal)}, mistakes: []Mistake{noTranspose},
	},
	{
		Name: "Solve", code: whole(solve, solve), large: largeCubic,
		operands: []operand{square(dominantDiagonal), perColumn(standard)}, mistakes: []Mistake{noTranspose, wrongSign},
	},
	{
		Name: "LogDeterminant", code: whole(logDeterminant, logDeterminant), large: largeCubic,
		operands: []operand{square(dominantDiagonal)}, mistakes: []Mistake{noTranspose},
	},
	{
		Name: "Cholesky", code: whole(cholesky, cholesky), large: largeCubic,
		operands: []operand{square(dominantDiagonal)}, mistakes: []Mistake{wrongConstant, droppedTerm},
	},
	{
		Name: "Covariance", code: whole(covariance, covariance), large: largeCubic,
		operands: []operand{batch(normal(1, 1))}, mistakes: []Mistake{offByOne, noTranspose},
	},
	{
		Name: "RBFKernel", code: whole(rbfKernel, rbfKernel), large: largeCubic,
		operands: []operand{batch(standard), batch(standard)}, mistakes: []Mistake{wrongConstant, wrongSign},
	},
	{
		Name: "MatrixExponential", code: whole(matrixExponential, matrixExponential), large: extent{24, 24},
		operands: []operand{square(weights)}, mistakes: []Mistake{otherFormula, noTranspose},
	},
	{
		Name: "Householder", code: byRow(householder, householder),
		operands: []operand{batch(standard), perColumn(standard)}, mistakes: []Mistake{droppedTerm, wrongConstant},
	},
	{
		Name: "GramSchmidt", code: whole(gramSchmidt, gramSchmidt), large: extent{24, 40},
		operands: []operand{batch(standard)}, mistakes: []Mistake{truncated, droppedTerm, wrongSign},
	},
	{
		Name: "MatrixLogarithm", code: whole(matrixLogarithm, matrixLogarithm), large: extent{16, 16},
		operands: []operand{square(correlations)}, mistakes: []Mistake{droppedTerm, otherFormula, noTranspose},
	},
}

// gaussJordan inverts a square matrix, with partial pivoting. It also returns log|det a|.
func gaussJordan[T float](a matrix[T]) (inverted matrix[T], logDet T) {
	a = a.clone()
	inverted = identity[T](len(a))
	for col := range a {
		best := col
		for row := col; row < len(a); row++ {
			if abs(a[row][col]) > abs(a[best][col]) {
				best = row
			}
		}
		a[col], a[best] = a[best], a[col]
		inverted[col], inverted[best] = inverted[best], inverted[col]
		pivot := a[col][col]
		logDet += log(abs(pivot))
		a[col] = scaled(a[col], 1/pivot)
		inverted[col] = scaled(inverted[col], 1/pivot)
		for row := range a {
			if row != col {
				multiple := -a[row][col]
				addTo(a[row], multiple, a[col])
				addTo(inverted[row], multiple, inverted[col])
			}
		}
	}
	return inverted, logDet
}

// adjoint transposes a matrix, unless the mistake is noTranspose.
func adjoint[T float](a matrix[T], m Mistake) matrix[T] {
	return either(a.transposed(), a, m == noTranspose)
}

func outer[T float](x, y []T) matrix[T] { return matrix[T]{x}.transposed().mul(matrix[T]{y}) }

func inverse[T float](in []matrix[T]) (matrix[T], backward[T]) {
	y, _ := gaussJordan(in[0])
	return y, func(dy matrix[T], grads []matrix[T], m Mistake) {
		grads[0] = adjoint(y, m).mul(dy).mul(adjoint(y, m)).scaled(-1)
	}
}

// solve returns the x of a·x = b.
func solve[T float](in []matrix[T]) (matrix[T], backward[T]) {
	inverted, _ := gaussJordan(in[0])
	x := inverted.mulVector(in[1][0])
	return matrix[T]{x}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		db := adjoint(inverted, m).mulVector(dy[0])
		grads[0] = outer(db, x).scaled(either[T](-1, 1, m == wrongSign))
		grads[1][0] = db
	}
}

func logDeterminant[T float](in []matrix[T]) (matrix[T], backward[T]) {
	inverted, logDet := gaussJordan(in[0])
	return matrix[T]{{logDet}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		grads[0] = adjoint(inverted, m).scaled(dy[0][0])
	}
}

// cholesky reads only the lower triangle, and adds a little to the diagonal.
func cholesky[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const jitter = 1e-6
	a := in[0]
	l := zeros[T](len(a), len(a))
	for i := range a {
		for j := range i {
			l[i][j] = (a[i][j] - dot(l[i][:j], l[j])) / l[j][j]
		}
		l[i][i] = sqrt(a[i][i] + jitter - dot(l[i][:i], l[i]))
	}
	return l, func(dy matrix[T], grads []matrix[T], m Mistake) {
		dl, da := dy.clone(), grads[0]
		for i := len(a) - 1; i >= 0; i-- {
			da[i][i] = dl[i][i] / (factor[T](2, m == wrongConstant) * l[i][i])
			addTo(dl[i], -2*da[i][i], l[i][:i])
			for j := i - 1; j >= 0; j-- {
				da[i][j] = dl[i][j] / l[j][j]
				dl[j][j] -= term(da[i][j]*l[i][j], m == droppedTerm)
				addTo(dl[i], -da[i][j], l[j][:j])
				addTo(dl[j], -da[i][j], l[i][:j])
			}
		}
	}
}

// covariance is the unbiased one, of the columns.
func covariance[T float](in []matrix[T]) (matrix[T], backward[T]) {
	columns := in[0].transposed()
	for j, column := range columns {
		columns[j] = shifted(column, -mean(column))
	}
	centred := columns.transposed()
	n := T(len(centred))
	return columns.mul(centred).scaled(1 / (n - 1)), func(dy matrix[T], grads []matrix[T], m Mistake) {
		grads[0] = centred.mul(dy.plus(adjoint(dy, m))).scaled(1 / either(n-1, n, m == offByOne))
	}
}

// rbfKernel expands each squared distance as ‖a‖² − 2a·b + ‖b‖², which cancels.
func rbfKernel[T float](in []matrix[T]) (matrix[T], backward[T]) {
	a, b := in[0], in[1]
	gamma := 1 / T(a.cols())
	y := a.mul(b.transposed())
	for i, row := range y {
		for j, product := range row {
			y[i][j] = exp(-gamma * max(dot(a[i], a[i])-2*product+dot(b[j], b[j]), 0))
		}
	}
	return y, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for i := range a {
			for j := range b {
				pull := factor[T](2, m == wrongConstant) * gamma * y[i][j] * dy[i][j]
				difference := minus(a[i], b[j])
				addTo(grads[0][i], -pull, difference)
				addTo(grads[1][j], either(pull, -pull, m == wrongSign), difference)
			}
		}
	}
}

// matrixExponential sums a Taylor series by Horner's rule. Its otherFormula is that of a scalar.
func matrixExponential[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const order = 6
	a := in[0]
	one := identity[T](len(a))
	partial := make([]matrix[T], order+1)
	partial[order] = one
	for k := order; k > 0; k-- {
		partial[k-1] = one.plus(a.mul(partial[k]).scaled(1 / T(k)))
	}
	return partial[0], func(dy matrix[T], grads []matrix[T], m Mistake) {
		if m == otherFormula {
			grads[0] = dy.mul(partial[0].transposed())
			return
		}
		for k := 1; k <= order; k++ {
			dy = dy.scaled(1 / T(k))
			grads[0] = grads[0].plus(dy.mul(partial[k].transposed()))
			dy = adjoint(a, m).mul(dy)
		}
	}
}

// householder reflects each row in the plane that is normal to v.
func householder[T float](in [][]T) ([]T, rowBackward[T]) {
	x, v := in[0], in[1]
	squared := dot(v, v) + 1e-12
	along := 2 * dot(x, v) / squared
	return minus(x, scaled(v, along)), func(dy []T, grads [][]T, m Mistake) {
		upstreamAlong := factor[T](2, m == wrongConstant) * dot(dy, v) / squared
		copy(grads[0], minus(dy, scaled(v, upstreamAlong)))
		addTo(grads[1], -along, dy)
		addTo(grads[1], -upstreamAlong, x)
		addTo(grads[1], term(along*upstreamAlong, m == droppedTerm), v)
	}
}

// gramSchmidt makes the rows orthonormal, by the modified method. Its truncated backward takes the
// earlier rows for constants.
func gramSchmidt[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const epsilon = 1e-8
	q := make(matrix[T], len(in[0]))
	rests := make([]matrix[T], len(q)) // rests[i][k] is row i without its parts along the first k rows
	for i, row := range in[0] {
		rests[i] = matrix[T]{row}
		for _, unit := range q[:i] {
			row = minus(row, scaled(unit, dot(row, unit)))
			rests[i] = append(rests[i], row)
		}
		q[i] = scaled(row, 1/(euclidean(row)+epsilon))
	}
	return q, func(dy matrix[T], grads []matrix[T], m Mistake) {
		dq := dy.clone()
		for i := len(q) - 1; i >= 0; i-- {
			dRest := grads[0][i]
			size := euclidean(rests[i][i])
			addTo(dRest, 1/(size+epsilon), dq[i])
			if size > 0 && m != droppedTerm {
				addTo(dRest, -dot(q[i], dq[i])/size, q[i])
			}
			for k := i - 1; k >= 0; k-- {
				dAlong := -dot(dRest, q[k])
				if m != truncated {
					addTo(dq[k], -dot(rests[i][k], q[k]), dRest)
					addTo(dq[k], dAlong, rests[i][k])
				}
				addTo(dRest, either(dAlong, -dAlong, m == wrongSign), q[k])
			}
		}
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
