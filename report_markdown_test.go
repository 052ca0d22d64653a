package gradcheck_test

import (
	"go/scanner"
	"go/token"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

func TestBugReport(t *testing.T) {
	r := tape64.check(t, fail, unary(G.Exp, G.Log2, G.Neg), []G.Value{gradcheck.NewTensor(numbers{1, 2})})
	local := strings.NewReplacer(runtime.Version(), "GOVERSION", runtime.GOOS+"/"+runtime.GOARCH, "GOOS/GOARCH")
	wantGolden(t, "log2.md", local.Replace(withoutErrorBounds(r.BugReport())))
}

func TestBugReportWithNoCulprit(t *testing.T) {
	text := tape64.check(t, pass, unary(G.Exp), tape64.waves(1, 2)).BugReport()
	wantWords(t, text, "Pass", "Gorgonia: v0.9.18")
	if _, blocks := splitMarkdown(t, text); len(blocks) != 1 {
		t.Errorf("want no reproducer and no graph in:\n%s", text)
	}
}

// splitMarkdown returns the lines outside code fences, and the blocks by language.
func splitMarkdown(t *testing.T, text string) (prose []string, blocks map[string]string) {
	t.Helper()
	blocks = map[string]string{}
	var fence, language string
	for _, line := range strings.SplitAfter(strings.TrimSuffix(text, "\n"), "\n") {
		bare := strings.TrimSpace(line)
		rest := strings.TrimLeft(bare, "`")
		switch ticks := bare[:len(bare)-len(rest)]; {
		case fence == "" && len(ticks) >= 3:
			fence, language = ticks, rest
		case fence == "":
			prose = append(prose, line)
		case len(ticks) >= len(fence) && rest == "":
			fence = ""
		default:
			blocks[language] += line
		}
	}
	if fence != "" {
		t.Fatalf("a code block is left open in:\n%s", text)
	}
	return prose, blocks
}

func TestNamesStayTextInMarkdown(t *testing.T) {
	escaped, active := regexp.MustCompile(`\\[[:punct:]]`), regexp.MustCompile("[][`*_<>#|&@!~\\n]")
	markup := func(t *testing.T, r *gradcheck.Report) []string {
		prose, _ := splitMarkdown(t, r.BugReport())
		return active.FindAllString(escaped.ReplaceAllString(strings.Join(prose, ""), ""), -1)
	}
	forHostileNames(t, func(t *testing.T, hostile, tame *gradcheck.Report) {
		if !slices.Equal(markup(t, hostile), markup(t, tame)) {
			t.Errorf("the name adds markup:\n%s", hostile.BugReport())
		}
	})
}

func TestNamesStayTextInDOT(t *testing.T) {
	quoted := regexp.MustCompile(`"(\\.|[^"\\\n])*"`)
	structure := func(t *testing.T, r *gradcheck.Report) string {
		_, blocks := splitMarkdown(t, r.BugReport())
		wantWords(t, blocks["dot"], "digraph", "->")
		return quoted.ReplaceAllString(blocks["dot"], `""`)
	}
	forHostileNames(t, func(t *testing.T, hostile, tame *gradcheck.Report) {
		if got, want := structure(t, hostile), structure(t, tame); got != want {
			t.Errorf("outside its strings the graph is\n%s\nwant\n%s", got, want)
		}
	})
}

func TestNamesStayTextInReproducers(t *testing.T) {
	code := func(t *testing.T, r *gradcheck.Report) (tokens []string) {
		_, blocks := splitMarkdown(t, r.BugReport())
		if blocks["go"] != r.Culprits[0].Reproducer {
			t.Errorf("the Markdown holds\n%s\nfor\n%s", blocks["go"], r.Culprits[0].Reproducer)
		}
		var s scanner.Scanner
		source := []byte(blocks["go"])
		s.Init(token.NewFileSet().AddFile("", -1, len(source)), source, func(_ token.Position, msg string) { t.Error(msg) }, 0)
		for _, tok, text := s.Scan(); tok != token.EOF; _, tok, text = s.Scan() {
			tokens = append(tokens, tok.String()+text)
		}
		return tokens
	}
	forHostileNames(t, func(t *testing.T, hostile, tame *gradcheck.Report) {
		if !slices.Equal(code(t, hostile), code(t, tame)) {
			t.Errorf("the name changes the code:\n%s", hostile.Culprits[0].Reproducer)
		}
	})
}
