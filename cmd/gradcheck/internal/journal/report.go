package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"os"
	"path/filepath"
)

const page = `<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>gradcheck: {{.Headline}}</title>
<body style="font-family: system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em">
<h1 style="font-size: 1.4em">gradcheck: {{.Headline}}</h1>
{{range .Findings}}<section>
<h2 style="font-size: 1.05em; margin-top: 2em" title="{{.File}}">{{.Headline}}</h2>
{{range .Callers}}<div>called from <code>{{.}}</code></div>
{{end}}{{range .Details}}<p>{{.}}</p>
{{end}}{{.HTML}}
</section>
{{end}}</body>
</html>
`

// Save writes the summary to a .html or a .json file. It does nothing if the path is empty.
func (s *Summary) Save(path string) error {
	if path == "" {
		return nil
	}
	encode := s.asJSON
	if filepath.Ext(path) == ".html" {
		encode = s.asHTML
	}
	content, err := encode()
	if err == nil {
		err = os.WriteFile(path, content, 0o666)
	}
	if err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return nil
}

func (s *Summary) asJSON() ([]byte, error) {
	public := Summary{Checks: s.Checks, Inconclusive: s.Inconclusive, Findings: []Finding{}}
	for _, f := range s.Findings {
		f.Key = ""
		f.HTML = ""
		f.Logged = false
		public.Findings = append(public.Findings, f)
	}
	content, err := json.MarshalIndent(public, "", "\t")
	return append(content, '\n'), err
}

func (s *Summary) asHTML() ([]byte, error) {
	var content bytes.Buffer
	err := template.Must(template.New("").Parse(page)).Execute(&content, s)
	return content.Bytes(), err
}
