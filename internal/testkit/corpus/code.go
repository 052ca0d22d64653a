package corpus

// An op's code has one of four forms. The first is the general one, and the others are turned into it.

// kernel is a forward that returns its backward. That fills in grads, which hold zeros at first.
// A result of one row is a vector, and one of one element is a scalar.
type kernel[T float] func(in []matrix[T]) (matrix[T], backward[T])

type backward[T float] func(dy matrix[T], grads []matrix[T], m Mistake)

// rowKernel works on one row of each operand. An operand of one row is shared by all rows, so
// the backward must add to its gradient. Results of one element each make up a vector.
type rowKernel[T float] func(in [][]T) ([]T, rowBackward[T])

type rowBackward[T float] func(dy []T, grads [][]T, m Mistake)

// elementKernel is a function of one element, with its slope.
type elementKernel[T float] func(x T, m Mistake) (y, slope T)

// lossKernel is the loss of one prediction, with its slope. The op gives the mean of the losses.
type lossKernel[T float] func(prediction, target T, m Mistake) (loss, slope T)

// code is one generic function, in both dtypes. Go cannot pass on a generic function, so each of
// the constructors below takes it twice.
type code struct {
	single kernel[float32]
	double kernel[float64]
}

func whole(single kernel[float32], double kernel[float64]) code { return code{single, double} }

func byRow(single rowKernel[float32], double rowKernel[float64]) code {
	return code{single.run, double.run}
}

func byElement(single elementKernel[float32], double elementKernel[float64]) code {
	return code{single.run, double.run}
}

func meanLoss(single lossKernel[float32], double lossKernel[float64]) code {
	return code{single.run, double.run}
}

func (f rowKernel[T]) run(in []matrix[T]) (matrix[T], backward[T]) {
	y := make(matrix[T], len(in[0]))
	backwards := make([]rowBackward[T], len(y))
	for i := range y {
		y[i], backwards[i] = f(rowsAt(in, i))
	}
	isReduction := y.cols() == 1
	if isReduction {
		y = y.transposed()
	}
	return y, func(dy matrix[T], grads []matrix[T], m Mistake) {
		if isReduction {
			dy = dy.transposed()
		}
		for i, back := range backwards {
			back(dy[i], rowsAt(grads, i), m)
		}
	}
}

func rowsAt[T float](operands []matrix[T], row int) [][]T {
	return tabulate(len(operands), func(k int) []T {
		if len(operands[k]) == 1 {
			return operands[k][0]
		}
		return operands[k][row]
	})
}

func (f elementKernel[T]) run(in []matrix[T]) (matrix[T], backward[T]) {
	y := in[0].apply(func(x T) T {
		value, _ := f(x, Right)
		return value
	})
	return y, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for i, row := range in[0] {
			for j, x := range row {
				_, slope := f(x, m)
				grads[0][i][j] = dy[i][j] * slope
			}
		}
	}
}

// run has a place for droppedFactor, which is the 1/n of the mean.
func (f lossKernel[T]) run(in []matrix[T]) (matrix[T], backward[T]) {
	predictions, targets := in[0], in[1]
	count := T(len(predictions) * predictions.cols())
	var total T
	for i, row := range predictions {
		for j, p := range row {
			loss, _ := f(p, targets[i][j], Right)
			total += loss
		}
	}
	return matrix[T]{{total / count}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for i, row := range predictions {
			for j, p := range row {
				_, slope := f(p, targets[i][j], m)
				grads[0][i][j] = dy[0][0] * slope / factor(count, m == droppedFactor)
			}
		}
	}
}
