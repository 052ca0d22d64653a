package main

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck"
)

//go:embed page.md.in
var prose string

// page writes the results into the prose.
func page(all []audited) string {
	gradients := []status{wrongGradient, wrongIfShared, wrongOnRerun}
	onTape := examples(all, gradcheck.Tape, gradients...)
	return strings.NewReplacer(
		"{tally}", tally(all),
		"{wrong on tape}", namesWith(all, gradcheck.Tape, status.silent),
		"{summary}", summary(all),
		"{functions}", functionTable(all),
		"{causes}", causes(all),
		"{tape gradients}", onTape.String(),
		"{lisp gradients}", examples(all, gradcheck.Lisp, gradients...).without(onTape).String(),
		"{values}", examples(all, gradcheck.Tape, wrongValue).String(),
		"{failures}", failures(all),
		"{omitted}", omittedTable(),
	).Replace(prose)
}

// table is the lines of a Markdown table.
type table []string

func newTable(headings ...string) (t table) {
	t.add(headings...)
	return append(t, "|"+strings.Repeat("---|", len(headings)))
}

func (t *table) add(cells ...string) { *t = append(*t, "| "+strings.Join(cells, " | ")+" |") }
func (t table) String() string       { return strings.Join(t, "\n") }

// without drops the rows that another table has.
func (t table) without(other table) table {
	return slices.DeleteFunc(t, func(row string) bool { return slices.Contains(other[2:], row) })
}

func code(names ...string) string { return "`" + strings.Join(names, "`, `") + "`" }

func tally(all []audited) string {
	calls, runs := 0, 0
	for _, a := range all {
		calls, runs = calls+len(a.trials), runs+len(a.results)
	}
	return fmt.Sprintf("The audit tries %d functions in %d calls, which make %d gradient checks.", len(all), calls, runs)
}

func namesWith(all []audited, machine gradcheck.Machine, holds func(status) bool) string {
	var names []string
	for _, a := range all {
		if holds(a.worst(machine)) {
			names = append(names, a.name)
		}
	}
	return code(names...)
}

func summary(all []audited) string {
	t := newTable("a function's worst finding", "TapeMachine", "LispMachine")
	for s := range right + 1 {
		row := []string{s.String()}
		for _, machine := range machines {
			n := 0
			for _, a := range all {
				if a.worst(machine) == s {
					n++
				}
			}
			row = append(row, fmt.Sprint(n))
		}
		t.add(row...)
	}
	return t.String()
}

func functionTable(all []audited) string {
	t := newTable("function", "shapes", "calls", "TapeMachine", "LispMachine", "use instead")
	for _, a := range all {
		row := []string{code(a.name), a.takes, fmt.Sprint(len(a.trials))}
		for _, machine := range machines {
			var cell []string
			for _, f := range a.findings(machine) {
				words := f.status.String()
				if f.status.silent() {
					words = "**" + words + "**"
				}
				cell = append(cell, fmt.Sprintf("%s (%d)", words, f.trials))
			}
			if cell == nil {
				cell = []string{right.String()}
			}
			row = append(row, strings.Join(cell, ", "))
		}
		t.add(append(row, remedies[a.name])...)
	}
	return t.String()
}

// causes lists the advice that the checker gave, with the functions that drew it.
func causes(all []audited) string {
	var order []string
	drawnBy := map[string][]string{}
	for _, a := range all {
		for _, r := range a.results {
			for _, c := range r.Checked.Culprits {
				if c.Advice == "" || !r.status().silent() || slices.Contains(drawnBy[c.Advice], a.name) {
					continue
				}
				if drawnBy[c.Advice] == nil {
					order = append(order, c.Advice)
				}
				drawnBy[c.Advice] = append(drawnBy[c.Advice], a.name)
			}
		}
	}
	t := newTable("seen in", "what the checker says")
	for _, advice := range order {
		t.add(code(drawnBy[advice]...), advice)
	}
	return t.String()
}

func examples(all []audited, machine gradcheck.Machine, of ...status) table {
	t := newTable("function", "call", "inputs", "of", "got", "want")
	for _, a := range all {
		for _, f := range a.findings(machine) {
			if !slices.Contains(of, f.status) {
				continue
			}
			r, d := f.example, f.example.difference()
			var inputs []string
			for _, in := range r.inputs {
				inputs = append(inputs, numbers(in.Data))
			}
			conditions, what := r.conditions(), "input"
			switch f.status {
			case wrongOnRerun:
				conditions += ", second run"
			case wrongValue:
				what = "output"
			}
			t.add(code(a.name), conditions, strings.Join(inputs, " "), fmt.Sprint(what, " ", d.Position), d.Got, d.Want)
		}
	}
	return t
}

func failures(all []audited) string {
	t := newTable("function", "TapeMachine", "LispMachine")
	for _, a := range all {
		var cells [2][]string
		for i, machine := range machines {
			for _, f := range a.findings(machine) {
				if !f.status.silent() {
					cells[i] = append(cells[i], fmt.Sprintf("%s: %s", f.status, f.example.conditions()))
				}
			}
		}
		if cells[0] != nil || cells[1] != nil {
			t.add(code(a.name), strings.Join(cells[0], "<br>"), strings.Join(cells[1], "<br>"))
		}
	}
	return t.String()
}

func omittedTable() string {
	t := newTable("functions", "why not")
	for _, o := range omissions {
		t.add(code(o.names...), o.reason)
	}
	return t.String()
}
