package journal

import (
	"cmp"
	"fmt"
	"html/template"
	"io"
	"strings"
)

// Severity says what a finding does to the exit status.
type Severity string

// The severities. Only a Fault changes the exit status.
const (
	Fault    Severity = "fault"
	Warning  Severity = "warning"
	Repaired Severity = "repaired"
)

// Finding is one thing that the hooks have to say. A report in JSON has these fields.
type Finding struct {
	Severity Severity
	Kind     string   // as in docs/findings.md
	Position string   // "model.go:42", or empty if the call is not known
	File     string   // the whole path of that file
	Function string   // "G.Dropout"
	Callers  []string `json:",omitempty"` // positions in the user's module, innermost first
	Text     string
	Details  []string `json:",omitempty"`

	// Logged says that a Watcher of the program's own has told of it, so only the summary mentions it.
	Logged bool `json:",omitempty"`
	// Key is the same for two findings that need not both be told.
	Key string `json:",omitempty"`
	// HTML is the report of the check that failed, if one did.
	HTML template.HTML `json:",omitempty"`
}

// Headline returns the first line of the finding, which starts as a compiler's message does.
func (f Finding) Headline() string {
	parts := []string{cmp.Or(f.Position, "gradcheck")}
	if f.Function != "" {
		parts = append(parts, f.Function)
	}
	if f.Severity != Fault {
		parts = append(parts, string(f.Severity))
	}
	line := strings.Join(append(parts, f.Text), ": ")
	if f.Severity == Repaired {
		return line
	}
	return fmt.Sprintf("%s [%s]", line, f.Kind)
}

// Print writes the finding, unless it is logged already. It makes one write, so other goroutines' output
// cannot come between its lines.
func (f Finding) Print(w io.Writer) {
	if f.Logged {
		return
	}
	lines := []string{f.Headline()}
	for _, caller := range f.Callers {
		lines = append(lines, "called from "+caller)
	}
	printLines(w, append(lines, f.Details...))
}

// printLines writes a line, and indents the others below it.
func printLines(w io.Writer, lines []string) {
	_, _ = io.WriteString(w, strings.Join(lines, "\n    ")+"\n") // there is nowhere else to tell of an error
}
