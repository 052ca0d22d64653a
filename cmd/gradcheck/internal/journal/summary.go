package journal

import (
	"fmt"
	"io"

	"github.com/gradcheck/gradcheck/internal/words"
)

// StatusFault is the exit status of a program that ended well, but has a fault.
const StatusFault = 3

// Summary is what a run has come to. A report in JSON has these fields.
type Summary struct {
	Checks       int
	Inconclusive int // of the checks
	Findings     []Finding

	told map[string]bool // by Key
}

// Add takes in an event. It returns false for a finding that the summary has already.
func (s *Summary) Add(event Event) (isNew bool) {
	f := event.Finding
	switch {
	case f == nil:
		s.Checks++
		if event.Undecided {
			s.Inconclusive++
		}
	case s.told[f.Key]:
		return false
	default:
		if s.told == nil {
			s.told = map[string]bool{}
		}
		s.told[f.Key] = true
		s.Findings = append(s.Findings, *f)
	}
	return true
}

func (s *Summary) count(severity Severity) (n int) {
	for _, f := range s.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// Headline returns the summary in one line.
func (s *Summary) Headline() string {
	verdict := "ok"
	switch {
	case s.count(Fault) > 0:
		verdict = "FAIL"
	case s.Checks == s.Inconclusive:
		verdict = "no verdict"
	}
	line := verdict + ": " + words.Count(s.count(Fault), "fault")
	if n := s.count(Warning); n > 0 {
		line += ", " + words.Count(n, "warning")
	}
	if n := s.count(Repaired); n > 0 {
		line += ", " + words.Count(n, "repair")
	}
	switch {
	case s.Checks == 0 && len(s.Findings) == 0:
		return line + "; nothing was checked, because no training was seen"
	case s.Checks == 0:
		return line + "; nothing was checked against differences"
	case s.Inconclusive > 0:
		return fmt.Sprintf("%s; %s, %d inconclusive", line, words.Count(s.Checks, "check"), s.Inconclusive)
	}
	return line + "; " + words.Count(s.Checks, "check")
}

// Conclude prints the summary and writes the report, if one is named. Given the program's own exit
// status, it returns the one to end with.
func (s *Summary) Conclude(w io.Writer, report string, status int) (int, error) {
	lines := []string{"gradcheck: " + s.Headline()}
	for _, f := range s.Findings {
		if f.Logged {
			lines = append(lines, f.Headline())
		}
	}
	printLines(w, lines)
	if status == 0 && s.count(Fault) > 0 {
		status = StatusFault
	}
	return status, s.Save(report)
}
