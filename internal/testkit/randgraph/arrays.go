package randgraph

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/testkit/oracle"
)

// These are the formulas of whole arrays, which are row-major.

func tabulate[T any](n int, f func(i int) T) []T {
	y := make([]T, n)
	for i := range y {
		y[i] = f(i)
	}
	return y
}

func each(x []num, f func(num) num) []num {
	return tabulate(len(x), func(i int) num { return f(x[i]) })
}

// pairs applies f to each element of x and one of y, which is repeated if it is shorter.
func pairs(x, y []num, f func(a, b num) num) []num {
	return tabulate(len(x), func(i int) num { return f(x[i], y[i%len(y)]) })
}

// byRow joins the results of f on each row.
func byRow(x []num, cols int, f func(row []num) []num) (y []num) {
	for row := range slices.Chunk(x, cols) {
		y = append(y, f(row)...)
	}
	return y
}

// byColumn returns f of each column.
func byColumn(x []num, cols int, f func(column []num) num) []num {
	return byRow(transposed(x, cols), len(x)/cols, func(column []num) []num { return []num{f(column)} })
}

func transposed(x []num, cols int) []num {
	rows := len(x) / cols
	return tabulate(len(x), func(i int) num { return x[i%rows*cols+i/rows] })
}

// product returns a·b, where b has some columns.
func product(a, b []num, cols int) []num {
	inner, columns := len(b)/cols, transposed(b, cols)
	return tabulate(len(a)/inner*cols, func(i int) num {
		return oracle.Dot(a[i/cols*inner:][:inner], columns[i%cols*inner:][:inner])
	})
}

func largest(x []float64) (size float64) {
	for _, v := range x {
		size = max(size, math.Abs(v))
	}
	return size
}

// shiftedExps returns exp(x − top), where top is the largest value.
func shiftedExps(x []num) (exps []num, top float64) {
	top = slices.Max(oracle.Values(x))
	return each(x, func(v num) num { return v.Plus(-top).Exp() }), top
}

func softmax(x []num) []num {
	exps, _ := shiftedExps(x)
	return pairs(exps, []num{oracle.Sum(exps)}, num.Div)
}

func logSumExp(x []num) num {
	exps, top := shiftedExps(x)
	return oracle.Sum(exps).Log().Plus(top)
}

// epsilon is what a normalisation adds to the variance.
const epsilon = 1e-5

// standardised returns x with mean 0 and variance 1, and the deviation that it was divided by.
func standardised(x []num) (z []num, deviation num) {
	centred := pairs(x, []num{oracle.Mean(x)}, num.Sub)
	deviation = oracle.Mean(each(centred, num.Square)).Plus(epsilon).Sqrt()
	return pairs(centred, []num{deviation}, num.Div), deviation
}

func standardise(x []num) []num {
	z, _ := standardised(x)
	return z
}

// windows returns f of the 3×3 window about each element, in which outside stands for what
// lies beyond the edge.
func windows(x []num, cols int, outside num, f func(window []num) num) []num {
	return tabulate(len(x), func(i int) num {
		return f(tabulate(9, func(k int) num {
			row, col := i/cols+k/3-1, i%cols+k%3-1
			if row < 0 || row >= len(x)/cols || col < 0 || col >= cols {
				return outside
			}
			return x[row*cols+col]
		}))
	})
}
