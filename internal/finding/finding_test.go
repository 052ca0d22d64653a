package finding

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/findings.md")

func TestEachKindHasARowAndANameOfItsOwn(t *testing.T) {
	for position, row := range table {
		if !regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`).MatchString(row.Name) || row.Meaning == "" {
			t.Errorf("row %d is %+v", position, row)
		}
		if row.Severity > Note && row.Cure == "" {
			t.Errorf("%s has no cure", row.Name)
		}
		if kind, ok := Named(row.Name); !ok || kind != Kind(position) {
			t.Errorf("%s names row %d, want %d", row.Name, kind, position)
		}
	}
	if _, ok := Named("no-such-kind"); ok {
		t.Error("an unknown name was accepted")
	}
}

func TestOnlyWarningsAndNotesCanBeIgnored(t *testing.T) {
	findings := []Finding{
		New(RandomWeights, "ignored note"),
		New(ZeroGradient, "first warning"),
		New(UnusedInput, "ignored warning"),
		New(Stopped, "doubt"),
		New(ZeroGradient, "second warning"),
		New(OpRule, "failure"),
	}
	var got []string
	for _, f := range Shown(findings, []Kind{RandomWeights, UnusedInput, Stopped, OpRule}) {
		got = append(got, f.Text)
	}
	if want := []string{"failure", "doubt", "first warning", "second warning"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if findings[0].Text != "ignored note" {
		t.Error("the given findings were changed")
	}
}

// section returns the manual's table of the kinds of one severity, in alphabetical order.
func section(heading string, severity Severity) string {
	var lines []string
	for _, row := range table {
		if row.Severity == severity {
			lines = append(lines, fmt.Sprintf("| `%s` | %s | %s |\n", row.Name, row.Meaning, cmp.Or(row.Cure, "Nothing.")))
		}
	}
	slices.Sort(lines)
	return "\n## " + heading + "\n\n| kind | meaning | what to do |\n|---|---|---|\n" + strings.Join(lines, "")
}

func TestTheManualListsEveryKind(t *testing.T) {
	const path = "../../docs/findings.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	introduction, _, _ := strings.Cut(string(page), "\n## Failures\n")
	want := introduction +
		section("Failures", Failure) +
		section("Doubts", Doubt) +
		section("Warnings", Warning) +
		section("Notes", Note)
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Error("docs/findings.md is out of date; run go test ./internal/finding -update")
	}
}
