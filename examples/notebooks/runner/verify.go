package main

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// expectation is the "gradcheck" entry of a cell's metadata.
type expectation struct {
	Verdict string `json:"verdict"`
	Culprit string `json:"culprit"` // if set, part of some culprit's Op
}

// verify holds the values of a cell against the cell's expectation. A cell that
// ends in a report must have one, and the other way round.
func verify(c *cell, values []any) error {
	var want expectation
	if raw, ok := c.Metadata["gradcheck"]; ok {
		if err := json.Unmarshal(raw, &want); err != nil {
			return fmt.Errorf("metadata: %w", err)
		}
	}
	for _, v := range values {
		if err, ok := v.(error); ok {
			return fmt.Errorf("it ends in an error: %w", err)
		}
	}
	for _, v := range values {
		verdict, culprits, ok := readReport(v)
		switch {
		case !ok:
			continue
		case want.Verdict == "":
			return fmt.Errorf(`it ends in a report; if that is right, add "gradcheck": {"verdict": %q} to its metadata`, verdict)
		case verdict != want.Verdict:
			return fmt.Errorf("the verdict is %s, want %s\n%v", verdict, want.Verdict, v)
		case want.Culprit != "" && !slices.ContainsFunc(culprits, func(op string) bool { return strings.Contains(op, want.Culprit) }):
			return fmt.Errorf("the culprits are %q, want %q among them\n%v", culprits, want.Culprit, v)
		}
		return nil
	}
	if want != (expectation{}) {
		return fmt.Errorf("it does not end in a report, want one with the verdict %s", want.Verdict)
	}
	return nil
}

// readReport reads a *gradcheck.Report by reflection. Like gophernotes, the
// runner does not link the checker, which comes in a plugin.
func readReport(v any) (verdict string, culprits []string, ok bool) {
	report := reflect.Indirect(reflect.ValueOf(v))
	if report.Kind() != reflect.Struct || report.Type().Name() != "Report" {
		return "", nil, false
	}
	for i, all := 0, report.FieldByName("Culprits"); all.IsValid() && i < all.Len(); i++ {
		culprits = append(culprits, all.Index(i).FieldByName("Op").String())
	}
	return fmt.Sprint(report.FieldByName("Verdict")), culprits, true
}
