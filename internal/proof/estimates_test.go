package proof

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

type float interface{ float32 | float64 }

// typedCode is an op that computes in T. It returns its result, and its gradient for an upstream gradient.
type typedCode[T float] func(x, upstream []T) (y, gradient []T)

func (code typedCode[T]) run(x, upstream []float64) (y, gradient []float64) {
	typedY, typedGradient := code(convert[T](x), convert[T](upstream))
	return convert[float64](typedY), convert[float64](typedGradient)
}

func convert[To, From float](x []From) []To {
	y := make([]To, len(x))
	for i, v := range x {
		y[i] = To(v)
	}
	return y
}

// inOwnDtype returns an op that computes in the dtype of its operand, and counts the runs of its forward.
func inOwnDtype(code32 typedCode[float32], code64 typedCode[float64], runs *atomic.Int64) testop.Op {
	type untyped = func(x, upstream []float64) (y, gradient []float64)
	forward := func(run untyped) func([][]float64) []float64 {
		return func(x [][]float64) []float64 {
			runs.Add(1)
			y, _ := run(x[0], make([]float64, len(x[0])))
			return y
		}
	}
	backward := func(run untyped) func([][]float64, []float64) [][]float64 {
		return func(x [][]float64, upstream []float64) [][]float64 {
			_, gradient := run(x[0], upstream)
			return [][]float64{gradient}
		}
	}
	return testop.Op{
		Name:       "op",
		Forward:    forward(code64.run),
		Backward:   backward(code64.run),
		Forward32:  forward(code32.run),
		Backward32: backward(code32.run),
	}
}

// clippedCrossEntropy puts its mean first, and zeros after it. Every other label is 1.
func clippedCrossEntropy[T float](p, upstream []T) (y, gradient []T) {
	const epsilon = 1e-7
	n := T(len(p))
	y = make([]T, len(p))
	gradient = make([]T, len(p))
	for i := range p {
		clipped := min(max(p[i], epsilon), 1-epsilon)
		likelihood, sign := clipped, T(1)
		if i%2 == 0 {
			likelihood, sign = 1-clipped, -1
		}
		y[0] -= T(math.Log(float64(likelihood)))
		if clipped == p[i] {
			gradient[i] = -upstream[0] * sign / likelihood / n
		}
	}
	y[0] /= n
	return y, gradient
}

// onePassLayerNorm takes the variance of each row as the mean of x² less the square of the mean.
func onePassLayerNorm[T float](x, upstream []T) (y, gradient []T) {
	const width = 100
	for start := 0; start < len(x); start += width {
		row := x[start : start+width]
		dy := upstream[start : start+width]
		var sum, squares T
		for _, v := range row {
			sum += v
			squares += v * v
		}
		mean := sum / width
		scale := 1 / T(math.Sqrt(float64(squares/width-mean*mean+1e-5)))
		var dySum, along T
		for i, v := range row {
			y = append(y, (v-mean)*scale)
			dySum += dy[i]
			along += dy[i] * y[start+i]
		}
		for i := range row {
			gradient = append(gradient, scale*(dy[i]-dySum/width-y[start+i]*along/width))
		}
	}
	return y, gradient
}

func cumulativeSum[T float](x, upstream []T) (y, gradient []T) {
	y = slices.Clone(x)
	gradient = slices.Clone(upstream)
	for i := 1; i < len(x); i++ {
		y[i] += y[i-1]
		gradient[len(x)-1-i] += gradient[len(x)-i]
	}
	return y, gradient
}

func naiveSoftplus[T float](x, upstream []T) (y, gradient []T) {
	for i, v := range x {
		e := T(math.Exp(float64(v)))
		y = append(y, T(math.Log(float64(1+e))))
		gradient = append(gradient, upstream[i]*e/(1+e))
	}
	return y, gradient
}

func TestOpsThatRoundMuchInFloat32AreRunInFloat64(t *testing.T) {
	skipIfShort(t)
	const size, anyNumber = 10000, math.MaxInt
	probabilities := func(deviation float64) []float64 {
		return testop.Map(around(0, deviation, size), func(_ int, z float64) float64 { return logistic(z) })
	}
	for _, c := range []struct {
		name    string
		code32  typedCode[float32]
		code64  typedCode[float64]
		x       []float64
		maxRuns int64
	}{
		{"cross-entropy", clippedCrossEntropy[float32], clippedCrossEntropy[float64], probabilities(1), mostRuns},
		{"confident cross-entropy", clippedCrossEntropy[float32], clippedCrossEntropy[float64], probabilities(3)[:size/5], anyNumber},
		{"LayerNorm with mean 1", onePassLayerNorm[float32], onePassLayerNorm[float64], around(1, 1, size), mostRuns},
		{"LayerNorm with mean 100", onePassLayerNorm[float32], onePassLayerNorm[float64], around(100, 1, size/5), anyNumber},
		{"cumulative sum", cumulativeSum[float32], cumulativeSum[float64], around(1, 1, size), mostRuns},
		{"softplus", naiveSoftplus[float32], naiveSoftplus[float64], around(0, 2, size), mostRuns},
	} {
		for _, dt := range dtypes {
			t.Run(c.name+"/"+dt.String(), func(t *testing.T) {
				var runs atomic.Int64
				op := inOwnDtype(c.code32, c.code64, &runs)
				r, err := checkOneOp(op, value(dt, c.x))
				wantReport(t, r, err, gradcheck.Pass)
				if len(r.Notes) > 0 || runs.Load() > c.maxRuns {
					t.Errorf("it ran %d times, and has the notes %q", runs.Load(), r.Notes)
				}

				backward, backward32 := op.Backward, op.Backward32
				op.Backward = offBy(2*target[dt], backward)
				op.Backward32 = offBy(2*target[dt], backward32)
				r, err = checkOneOp(op, value(dt, c.x))
				if !blames(r, "op") {
					t.Errorf("a wrong factor is not blamed: %v\n%v", err, r)
				}
			})
		}
	}
}

type backwardFunc = func(x [][]float64, upstream []float64) [][]float64

func offBy(share float64, backward backwardFunc) backwardFunc {
	return func(x [][]float64, upstream []float64) [][]float64 {
		return backward(x, testop.Map(upstream, func(_ int, u float64) float64 { return (1 + share) * u }))
	}
}

func TestAQuantiserHasTheSlopeZero(t *testing.T) {
	for _, levels := range []float64{1270, 32767} {
		for _, a := range arithmetics {
			t.Run(fmt.Sprint(levels, a), func(t *testing.T) {
				check := func(slope float64) gradcheck.Verdict {
					round := func(x float64) float64 { return math.Round(levels*x) / levels }
					op := testop.Unary("quantise", round, func(float64) float64 { return slope })
					op.Only32 = a.only32
					r, err := checkOneOp(op, value(a.dtype, around(0.02, 0.005, 64)))
					if err != nil {
						t.Fatal(err)
					}
					return r.Verdict
				}
				flat, straightThrough := check(0), check(1)
				isRight := flat == gradcheck.Pass && straightThrough == gradcheck.Fail
				if a.only32 { // it may have too few digits to tell
					isRight = flat != gradcheck.Fail && straightThrough != gradcheck.Pass
				}
				if !isRight {
					t.Errorf("the slope 0 gives %v, and the slope 1 gives %v", flat, straightThrough)
				}
			})
		}
	}
}

func TestAWaveFarOutRaisesNoFalseAlarm(t *testing.T) {
	snake := func(x float64) float64 { return x + math.Sin(x)*math.Sin(x) }
	op := testop.Unary("snake", snake, func(x float64) float64 { return 1 + math.Sin(2*x) })
	for _, a := range arithmetics {
		op.Only32 = a.only32
		for _, x := range []float64{1e3, -1e5, 1e7, 1e10, -1e13, 1e15, 1e18} {
			r, err := checkOneOp(op, value(a.dtype, []float64{x, 1.1 * x, 1.3 * x}))
			if err != nil || r.Verdict == gradcheck.Fail {
				t.Errorf("%v at %v: %v\n%v", a, x, err, r)
			}
		}
	}
}
