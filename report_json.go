package gradcheck

import (
	"encoding/json"
	"math"
	"strconv"
)

// jsonFloat is a float64 that is written as a string where JSON has no number for it.
type jsonFloat float64

func (f jsonFloat) MarshalJSON() ([]byte, error) {
	x := float64(f)
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return json.Marshal(strconv.FormatFloat(x, 'g', -1, 64))
	}
	return json.Marshal(x)
}

func (f *jsonFloat) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case `"NaN"`:
		*f = jsonFloat(math.NaN())
	case `"+Inf"`:
		*f = jsonFloat(math.Inf(1))
	case `"-Inf"`:
		*f = jsonFloat(math.Inf(-1))
	default:
		return json.Unmarshal(data, (*float64)(f))
	}
	return nil
}

// jsonMismatch has the fields of a Mismatch.
type jsonMismatch struct {
	Index                          *[]int
	Analytic, Numeric, Uncertainty *jsonFloat
}

func (m *Mismatch) forJSON() *jsonMismatch {
	return &jsonMismatch{&m.Index, (*jsonFloat)(&m.Analytic), (*jsonFloat)(&m.Numeric), (*jsonFloat)(&m.Uncertainty)}
}

// MarshalJSON writes the fields, with "NaN", "+Inf" or "-Inf" for a figure that is not finite.
func (m Mismatch) MarshalJSON() ([]byte, error) { return json.Marshal(m.forJSON()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (m *Mismatch) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, m.forJSON()) }

// inputFields is an InputReport without its methods.
type inputFields InputReport

// jsonInput hides the floats of an InputReport, and the field after them to keep the order.
type jsonInput struct {
	*inputFields
	Resolution, AbsResolution *jsonFloat
	Kinks                     *[]string
}

func (in *InputReport) forJSON() *jsonInput {
	return &jsonInput{(*inputFields)(in), (*jsonFloat)(&in.Resolution), (*jsonFloat)(&in.AbsResolution), &in.Kinks}
}

// MarshalJSON writes the fields, with "NaN", "+Inf" or "-Inf" for a figure that is not finite.
func (in InputReport) MarshalJSON() ([]byte, error) { return json.Marshal(in.forJSON()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (in *InputReport) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, in.forJSON()) }
