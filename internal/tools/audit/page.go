package audit

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/known"
)

// The files of the two pages, which link to each other by these names.
const (
	overviewFile = "audit.md"
	tablesFile   = "audit-tables.md"
)

var (
	//go:embed page.md.in
	overviewText string
	//go:embed tables.md.in
	tablesText string
)

// pages returns the text of each page, by the name of its file.
func pages(all []audited) map[string]string {
	gradients := []status{wrongGradient, wrongIfShared, wrongOnRerun}
	onTape := examples(all, gradcheck.Tape, gradients...)
	results := strings.NewReplacer(
		"{tally}", tally(all),
		"{summary}", summary(all),
		"{functions}", functionTable(all),
		"{exceptions}", exceptions(all),
		"{unseen}", unseenTable(),
		"{causes}", causes(all),
		"{tape gradients}", onTape.String(),
		"{lisp gradients}", examples(all, gradcheck.Lisp, gradients...).without(onTape).String(),
		"{values}", examples(all, gradcheck.Tape, wrongValue).String(),
		"{failures}", failures(all),
		"{omitted}", omittedTable(),
	)
	return map[string]string{
		overviewFile: results.Replace(overviewText),
		tablesFile:   results.Replace(withSolvers(tablesText)),
	}
}

// onePage joins the two pages, and makes their links to each other local.
func onePage(pages map[string]string) string {
	return strings.NewReplacer(
		"("+overviewFile+"#", "(#",
		"("+tablesFile+"#", "(#",
		"("+overviewFile+")", "(#functions-to-avoid)",
		"("+tablesFile+")", "(#every-function)",
	).Replace(pages[overviewFile] + "\n" + pages[tablesFile])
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
	return fmt.Sprintf("The audit tries %d functions in %d calls, which make %d runs.", len(all), calls, runs)
}

// column is a machine, and when Repair is called.
type column struct {
	machine  gradcheck.Machine
	repaired moment
}

var columns = []column{
	{gradcheck.Tape, never}, {gradcheck.Lisp, never},
	{gradcheck.Tape, beforeGrad}, {gradcheck.Tape, afterGrad}, {gradcheck.Lisp, beforeGrad}, {gradcheck.Lisp, afterGrad},
}

func (c column) String() string {
	if c.repaired == never {
		return c.machine.String()
	}
	return fmt.Sprintf("%s, %v", strings.TrimSuffix(c.machine.String(), "Machine"), c.repaired)
}

func withColumns(headings ...string) table {
	for _, c := range columns {
		headings = append(headings, c.String())
	}
	return newTable(headings...)
}

func summary(all []audited) string {
	t := withColumns("a function's worst finding")
	addRow := func(heading string, holds func(status) bool) {
		row := []string{heading}
		for _, c := range columns {
			n := 0
			for _, a := range all {
				if holds(a.worst(c.machine, c.repaired)) {
					n++
				}
			}
			row = append(row, fmt.Sprint(n))
		}
		t.add(row...)
	}
	for s := range right + 1 {
		addRow(s.String(), func(worst status) bool { return worst == s })
	}
	addRow("**a wrong number with no error**, the first four", status.silent)
	return t.String()
}

func functionTable(all []audited) string {
	t := withColumns("function", "shapes", "calls")
	for _, a := range all {
		row := []string{code(a.name), a.takes, fmt.Sprint(len(a.trials))}
		for _, c := range columns {
			var cell []string
			for _, f := range a.findings(c.machine, c.repaired) {
				words := f.status.String()
				if f.status.silent() {
					words = "**" + words + "**"
				}
				cell = append(cell, fmt.Sprintf("%s (%d)", words, f.trials))
			}
			row = append(row, cmp.Or(strings.Join(cell, ", "), right.String()))
		}
		t.add(row...)
	}
	return t.String()
}

// exceptions lists each reason for which a function is not right after Repair.
func exceptions(all []audited) string {
	t := newTable("function", "finding", "a call", "why")
	for _, a := range all {
		var given []string
		for _, r := range a.results {
			if r.repaired != never && r.status() != right && !slices.Contains(given, r.excuse()) {
				given = append(given, r.excuse())
				t.add(code(a.name), r.status().String(), r.conditions(), r.excuse())
			}
		}
	}
	return t.String()
}

// unseenTable lists the faults that leave no mark on a graph.
func unseenTable() string {
	t := newTable("functions", "fault", "why no graph shows it", "use")
	for _, f := range known.All() {
		if f.Unseen != "" {
			t.add(code(f.Funcs...), f.Cause, f.Unseen, f.Instead)
		}
	}
	return t.String()
}

// causes is the table of known faults, each with the functions in which Repair met it.
func causes(all []audited) string {
	t := newTable("seen in", "fault", "without Repair, use")
	for _, f := range known.All() {
		if names := showing(all, f); len(names) > 0 {
			t.add(code(names...), f.Cause, strings.TrimSuffix(f.Instead, ","))
		}
	}
	return t.String()
}

// showing returns the functions that have a call that is not right, and has the fault.
func showing(all []audited, f *known.Fault) (names []string) {
	for _, a := range all {
		for i, r := range a.results {
			// The same run without Repair comes just before.
			if r.repaired == beforeGrad && a.results[i-1].status() != right &&
				slices.ContainsFunc(r.Witnessed.Faults, func(found gradcheck.Fault) bool { return strings.HasPrefix(found.Advice, f.Cause) }) {
				names = append(names, a.name)
				break
			}
		}
	}
	return names
}

func examples(all []audited, machine gradcheck.Machine, of ...status) table {
	t := newTable("function", "call", "inputs", "of", "got", "want")
	for _, a := range all {
		for _, f := range a.findings(machine, never) {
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
			for _, f := range a.findings(machine, never) {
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
