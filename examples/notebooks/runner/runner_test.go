package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func notebookOf(sources ...string) *notebook {
	book := &notebook{Metadata: json.RawMessage("{}"), Major: 4}
	for _, source := range sources {
		book.Cells = append(book.Cells, &cell{Type: "code", Source: text(source), Metadata: map[string]json.RawMessage{}})
	}
	return book
}

func TestUpdateSavesOutputs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.ipynb")
	book := notebookOf("import (\"fmt\"; \"os\")\nx := 6", "fmt.Println(\"out\")\nfmt.Fprint(os.Stderr, \"err\")\nx * 7")
	if err := book.save(path); err != nil {
		t.Fatal(err)
	}
	for _, update := range []bool{false, true} {
		if err := runAll([]string{path}, update); err != nil {
			t.Fatal(err)
		}
		saved, err := load(path)
		if err != nil {
			t.Fatal(err)
		}
		var want *[]output
		if update {
			want = &[]output{
				{Type: "stream", Name: "stdout", Text: "out\n"},
				{Type: "stream", Name: "stderr", Text: "err"},
				{Type: "execute_result", ExecutionCount: 2, Data: map[string]text{"text/plain": "42"}, Metadata: &struct{}{}},
			}
		}
		if got := saved.Cells[1].Outputs; !reflect.DeepEqual(got, want) {
			t.Errorf("with update %v, got %+v, want %+v", update, got, want)
		}
	}
}

func TestAFailingCellFailsTheRun(t *testing.T) {
	for _, source := range []string{"func (", "undefined + 1", `panic("no")`, `import "errors"; errors.New("no")`} {
		if err := run(notebookOf("x := 1", source)); err == nil || !strings.Contains(err.Error(), "code cell 2") {
			t.Errorf("%s: got %v, want an error in code cell 2", source, err)
		}
	}
}

// Report has the fields of gradcheck.Report that the runner reads.
type Report struct {
	Verdict  string
	Culprits []struct{ Op string }
}

func (*Report) HTML() string { return "<b>report</b>" }

func TestVerify(t *testing.T) {
	failure := []any{&Report{"Fail", []struct{ Op string }{{"Dropout(0.1)"}}}, nil}
	for _, c := range []struct {
		reason, metadata string
		values           []any
		ok               bool
	}{
		{"as expected", `{"verdict": "Fail", "culprit": "Dropout"}`, failure, true},
		{"no report and none expected", `{}`, []any{1, nil}, true},
		{"another verdict", `{"verdict": "Pass"}`, failure, false},
		{"another culprit", `{"verdict": "Fail", "culprit": "log2"}`, failure, false},
		{"a report that nobody expects", `{}`, failure, false},
		{"no report", `{"verdict": "Pass"}`, nil, false},
		{"a nil report", `{"verdict": "Pass"}`, []any{(*Report)(nil)}, false},
		{"a partial report", `{"verdict": "Fail"}`, []any{failure[0], errors.New("cancelled")}, false},
	} {
		err := verify(&cell{Metadata: map[string]json.RawMessage{"gradcheck": json.RawMessage(c.metadata)}}, c.values)
		if (err == nil) != c.ok {
			t.Errorf("%s: got the error %v, want success to be %v", c.reason, err, c.ok)
		}
	}
}

func TestAReportIsShownAsHTML(t *testing.T) {
	got, want := display([]any{&Report{}, nil}), map[string]text{"text/html": "<b>report</b>"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSavedNotebooksHaveOutputsAndNoLocalPaths(t *testing.T) {
	checkout, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	names, _ := filepath.Glob("../*.ipynb")
	if len(names) == 0 {
		t.Fatal("found no notebooks")
	}
	for _, name := range names {
		book, err := load(name)
		if err != nil {
			t.Fatal(err)
		}
		for i, c := range book.code() {
			_, hasReport := c.Metadata["gradcheck"]
			if c.ExecutionCount == nil || c.Outputs == nil || hasReport && len(*c.Outputs) == 0 {
				t.Errorf("%s: code cell %d was saved without its output; run go run ./runner -update", name, i+1)
			}
		}
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(string(data), `"image/svg+xml"`) {
			t.Errorf("%s holds an SVG output, which JupyterLab leaves blank until the notebook is trusted", name)
		}
		for _, local := range []string{checkout + "/", "/pkg/mod/", "/gomacro.imports/"} {
			if strings.Contains(string(data), local) {
				t.Errorf("%s holds the local path %s", name, local)
			}
		}
	}
}

// The manual's first cells are the first notebook's, which the runner runs.
func TestTheManualHasTheFirstCells(t *testing.T) {
	page, err := os.ReadFile("../../../docs/notebooks.md")
	if err != nil {
		t.Fatal(err)
	}
	book, err := load("../1-first-check.ipynb")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range book.code()[:2] {
		if !strings.Contains(string(page), string(c.Source)) {
			t.Errorf("docs/notebooks.md lacks the cell\n%s", c.Source)
		}
	}
}
