package loop

import "math"

// maxPoints bounds the memory of a curve. A chart has no room for more.
const maxPoints = 256

// Curve is a quantity over the steps of training, in bounded memory. Each point is the mean of a
// run of steps, and the runs double in length when the curve is full.
type Curve struct {
	Steps, Values     []float64
	First, Last, Peak float64 // of single steps
	Count             int     // how many steps were added

	doublings int // a whole run is 2^doublings steps long
	filled    int // the steps in the last point
}

// Add records the value at a step, unless it is not finite.
func (c *Curve) Add(step int, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return
	}
	if c.Count == 0 {
		c.First = value
		c.Peak = value
	}
	c.Count++
	c.Last = value
	c.Peak = max(c.Peak, value)
	if len(c.Values) == 0 || c.filled == 1<<c.doublings {
		c.addPoint()
	}
	c.filled++
	last := len(c.Values) - 1
	c.Steps[last] += (float64(step) - c.Steps[last]) / float64(c.filled)
	c.Values[last] += (value - c.Values[last]) / float64(c.filled)
}

// addPoint starts a new point, and makes room for it if the curve is full.
func (c *Curve) addPoint() {
	if len(c.Values) == maxPoints {
		c.Steps = halve(c.Steps)
		c.Values = halve(c.Values)
		c.doublings++
	}
	c.Steps = append(c.Steps, 0)
	c.Values = append(c.Values, 0)
	c.filled = 0
}

// halve replaces each pair of points with its mean, in place.
func halve(points []float64) []float64 {
	for i := range len(points) / 2 {
		points[i] = points[2*i]/2 + points[2*i+1]/2
	}
	return points[:len(points)/2]
}
