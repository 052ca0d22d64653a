package journal

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAReaderGivesEachFindingOnceAndWaitsForTheEndOfALine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	reader := Reader{Path: path}
	expectNews := func(want int) {
		t.Helper()
		var news strings.Builder
		must(t, reader.PrintNews(&news))
		if strings.Count(news.String(), "\n") != want {
			t.Errorf("the news are %q, want %d lines", news.String(), want)
		}
	}
	expectNews(0)
	for _, key := range []string{"a", "b", "a"} {
		must(t, Append(path, Event{Finding: &Finding{Key: key}}))
	}
	whole, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, whole[:len(whole)/2], 0o666))
	expectNews(1)
	must(t, os.WriteFile(path, whole, 0o666))
	expectNews(1)
	expectNews(0)
}

func TestOnlyAFaultChangesTheStatusAndOnlyFromZero(t *testing.T) {
	for _, c := range []struct {
		severity  Severity
		own, want int
	}{{Fault, 0, 3}, {Fault, 1, 1}, {Warning, 0, 0}, {Repaired, 0, 0}, {Warning, 9, 9}} {
		var s Summary
		s.Add(Event{Finding: &Finding{Severity: c.severity}})
		got, err := s.Conclude(io.Discard, "", c.own)
		must(t, err)
		if got != c.want {
			t.Errorf("a %s turns the status %d into %d, want %d", c.severity, c.own, got, c.want)
		}
	}
}

func TestInconclusiveChecksAreNotOK(t *testing.T) {
	var s Summary
	s.Add(Event{Undecided: true})
	if got, want := s.Headline(), "no verdict: 0 faults; 1 check, 1 inconclusive"; got != want {
		t.Errorf("the summary is %q, want %q", got, want)
	}
}

func TestUsersTextStaysTextInHTML(t *testing.T) {
	const name = `"><script>`
	var s Summary
	s.Add(Event{Finding: &Finding{Position: name, File: name, Text: name, Callers: []string{name}, Details: []string{name}}})
	page, err := s.asHTML()
	must(t, err)
	if strings.Contains(string(page), "<script>") || !strings.Contains(string(page), "&lt;script&gt;") {
		t.Errorf("the page is\n%s", page)
	}
}
