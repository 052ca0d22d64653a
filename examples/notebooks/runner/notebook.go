package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
)

// notebook is a file in nbformat 4. Fields are in Jupyter's own order, so that
// saving from either gives a small diff.
type notebook struct {
	Cells    []*cell         `json:"cells"`
	Metadata json.RawMessage `json:"metadata"`
	Major    int             `json:"nbformat"`
	Minor    int             `json:"nbformat_minor"`
}

type cell struct {
	Attachments    json.RawMessage            `json:"attachments,omitempty"`
	Type           string                     `json:"cell_type"`
	ExecutionCount *int                       `json:"execution_count,omitempty"`
	ID             string                     `json:"id,omitempty"`
	Metadata       map[string]json.RawMessage `json:"metadata"`
	Outputs        *[]output                  `json:"outputs,omitempty"` // nil in Markdown, but [] in silent code
	Source         text                       `json:"source"`
}

type output struct {
	Data           map[string]text `json:"data,omitempty"` // by MIME type
	ExecutionCount int             `json:"execution_count,omitempty"`
	Metadata       *struct{}       `json:"metadata,omitempty"`
	Name           string          `json:"name,omitempty"`
	Type           string          `json:"output_type"`
	Text           text            `json:"text,omitempty"`
}

// text is a string, which nbformat may store whole or as a list of lines.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	var lines []string
	if json.Unmarshal(data, &lines) == nil {
		*t = text(strings.Join(lines, ""))
		return nil
	}
	return json.Unmarshal(data, (*string)(t))
}

func (t text) MarshalJSON() ([]byte, error) {
	return encode(slices.AppendSeq([]string{}, strings.Lines(string(t))))
}

func encode(v any) ([]byte, error) {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	e.SetIndent("", " ")
	err := e.Encode(v)
	return b.Bytes(), err
}

func load(path string) (*notebook, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var book notebook
	if err := json.Unmarshal(data, &book); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(book.code()) == 0 {
		return nil, fmt.Errorf("%s has no code cells", path)
	}
	return &book, nil
}

func (n *notebook) save(path string) error {
	data, err := encode(n)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

func (n *notebook) code() []*cell {
	return slices.DeleteFunc(slices.Clone(n.Cells), func(c *cell) bool { return c == nil || c.Type != "code" })
}
