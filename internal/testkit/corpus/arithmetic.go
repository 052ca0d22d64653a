package corpus

import (
	"math"
	"slices"
)

type float interface{ float32 | float64 }

// The elementary functions round once to T, as a float32 library's do.

func abs[T float](x T) T    { return T(math.Abs(float64(x))) }
func sqrt[T float](x T) T   { return T(math.Sqrt(float64(x))) }
func exp[T float](x T) T    { return T(math.Exp(float64(x))) }
func expm1[T float](x T) T  { return T(math.Expm1(float64(x))) }
func log[T float](x T) T    { return T(math.Log(float64(x))) }
func log1p[T float](x T) T  { return T(math.Log1p(float64(x))) }
func sin[T float](x T) T    { return T(math.Sin(float64(x))) }
func cos[T float](x T) T    { return T(math.Cos(float64(x))) }
func tanh[T float](x T) T   { return T(math.Tanh(float64(x))) }
func erf[T float](x T) T    { return T(math.Erf(float64(x))) }
func pow[T float](x, p T) T { return T(math.Pow(float64(x), float64(p))) }

func nan[T float]() T                  { return T(math.NaN()) }
func sigmoid[T float](x T) T           { return 1 / (1 + exp(-x)) }
func softplus[T float](x T) T          { return max(x, 0) + log1p(exp(-abs(x))) }
func clip[T float](x, low, high T) T   { return min(max(x, low), high) }
func sign[T float](x T) T              { return indicator[T](x > 0) - indicator[T](x < 0) }
func indicator[T float](holds bool) T  { return either[T](0, 1, holds) }
func mean[T float](x []T) T            { return sum(x) / T(len(x)) }
func scaled[T float](x []T, by T) []T  { return apply(x, func(v T) T { return by * v }) }
func shifted[T float](x []T, by T) []T { return apply(x, func(v T) T { return v + by }) }

// machineEpsilon is the spacing of T at 1.
func machineEpsilon[T float]() T {
	if tiny := T(0x1p-30); T(1+tiny) == 1 {
		return 0x1p-23
	}
	return 0x1p-52
}

func tabulate[V any](n int, f func(i int) V) []V {
	y := make([]V, n)
	for i := range y {
		y[i] = f(i)
	}
	return y
}

func apply[T float](x []T, f func(T) T) []T {
	return tabulate(len(x), func(i int) T { return f(x[i]) })
}

func convert[To, From float](x []From) []To {
	return tabulate(len(x), func(i int) To { return To(x[i]) })
}

func sum[T float](x []T) (total T) {
	for _, v := range x {
		total += v
	}
	return total
}

func dot[T float](x, y []T) (total T) {
	for i, v := range x {
		total += v * y[i]
	}
	return total
}

// euclidean returns the length of a vector.
func euclidean[T float](x []T) T { return sqrt(dot(x, x)) }

// times multiplies element by element.
func times[T float](x, y []T) []T { return tabulate(len(x), func(i int) T { return x[i] * y[i] }) }

func minus[T float](x, y []T) []T { return tabulate(len(x), func(i int) T { return x[i] - y[i] }) }

// addTo adds a multiple of x to total.
func addTo[T float](total []T, multiple T, x []T) {
	for i, v := range x {
		total[i] += multiple * v
	}
}

func logSumExp[T float](x []T) T {
	top := slices.Max(x)
	return top + log(sum(apply(shifted(x, -top), exp)))
}

func softmax[T float](x []T) []T {
	exps := apply(shifted(x, -slices.Max(x)), exp)
	return scaled(exps, 1/sum(exps))
}

// softmaxBackward takes the softmax p and its gradient. It has a place for droppedTerm.
func softmaxBackward[T float](p, dp []T, m Mistake) []T {
	return times(p, shifted(dp, -term(dot(p, dp), m == droppedTerm)))
}

// matrix is a list of rows. A vector is a matrix of one row.
type matrix[T float] [][]T

func zeros[T float](rows, cols int) matrix[T] { return asMatrix(make([]T, rows*cols), cols) }

// asMatrix shares its row-major elements.
func asMatrix[T float](elements []T, cols int) matrix[T] {
	return tabulate(len(elements)/cols, func(i int) []T { return elements[i*cols : (i+1)*cols] })
}

func identity[T float](n int) matrix[T] {
	a := zeros[T](n, n)
	for i := range a {
		a[i][i] = 1
	}
	return a
}

func (a matrix[T]) cols() int        { return len(a[0]) }
func (a matrix[T]) elements() []T    { return slices.Concat(a...) }
func (a matrix[T]) clone() matrix[T] { return asMatrix(a.elements(), a.cols()) }

func (a matrix[T]) apply(f func(T) T) matrix[T] { return asMatrix(apply(a.elements(), f), a.cols()) }
func (a matrix[T]) scaled(by T) matrix[T]       { return asMatrix(scaled(a.elements(), by), a.cols()) }

// times multiplies element by element.
func (a matrix[T]) times(b matrix[T]) matrix[T] {
	return asMatrix(times(a.elements(), b.elements()), a.cols())
}

func (a matrix[T]) plus(b matrix[T]) matrix[T] {
	total := a.elements()
	addTo(total, 1, b.elements())
	return asMatrix(total, a.cols())
}

func (a matrix[T]) transposed() matrix[T] {
	return tabulate(a.cols(), func(j int) []T {
		return tabulate(len(a), func(i int) T { return a[i][j] })
	})
}

// mul is the matrix product.
func (a matrix[T]) mul(b matrix[T]) matrix[T] {
	product := zeros[T](len(a), b.cols())
	for i, row := range a {
		for k, v := range row {
			addTo(product[i], v, b[k])
		}
	}
	return product
}

// mulVector returns a·x.
func (a matrix[T]) mulVector(x []T) []T {
	return tabulate(len(a), func(i int) T { return dot(a[i], x) })
}
