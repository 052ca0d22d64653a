package gradcheck

import (
	"bytes"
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

// marshalFields leaves it to the caller's encoder whether to escape HTML.
func marshalFields(fields any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(fields)
	return bytes.TrimSpace(b.Bytes()), err
}

// mismatchFields is a Mismatch without its methods.
type mismatchFields Mismatch

// jsonMismatch hides the floats of a Mismatch behind jsonFloats that point at them.
type jsonMismatch struct {
	*mismatchFields
	Analytic, Numeric, Uncertainty *jsonFloat
}

func (m *Mismatch) forJSON() *jsonMismatch {
	return &jsonMismatch{(*mismatchFields)(m), (*jsonFloat)(&m.Analytic), (*jsonFloat)(&m.Numeric), (*jsonFloat)(&m.Uncertainty)}
}

// MarshalJSON writes the fields, with "NaN", "+Inf" or "-Inf" for a figure that is not finite.
func (m Mismatch) MarshalJSON() ([]byte, error) { return marshalFields(m.forJSON()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (m *Mismatch) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, m.forJSON()) }

// inputFields is an InputReport without its methods.
type inputFields InputReport

// jsonInput does the same for an InputReport. Kinks is repeated to keep its place after the floats.
type jsonInput struct {
	*inputFields
	Resolution, AbsResolution *jsonFloat
	Kinks                     []string
}

func (in *InputReport) forJSON() *jsonInput {
	return &jsonInput{(*inputFields)(in), (*jsonFloat)(&in.Resolution), (*jsonFloat)(&in.AbsResolution), in.Kinks}
}

// MarshalJSON writes the fields, with "NaN", "+Inf" or "-Inf" for a figure that is not finite.
func (in InputReport) MarshalJSON() ([]byte, error) { return marshalFields(in.forJSON()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (in *InputReport) UnmarshalJSON(data []byte) error {
	fields := in.forJSON()
	err := json.Unmarshal(data, fields)
	in.Kinks, in.kinks, in.evidence = fields.Kinks, nil, nil
	return err
}

// culpritFields is a Culprit without its methods.
type culpritFields Culprit

// jsonCulprit puts a Culprit's wording after its fields.
type jsonCulprit struct {
	*culpritFields
	*culpritWording
}

func (c *Culprit) forJSON() *jsonCulprit { return &jsonCulprit{(*culpritFields)(c), &c.wording} }

// MarshalJSON writes the fields, and the other facts that the text of a report gives for the culprit.
func (c Culprit) MarshalJSON() ([]byte, error) { return marshalFields(c.forJSON()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (c *Culprit) UnmarshalJSON(data []byte) error {
	c.Position = ""
	c.wording = culpritWording{}
	c.slopes = nil
	c.around = nil
	return json.Unmarshal(data, c.forJSON())
}
