package render

import (
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Markdown returns the report in the form of a bug report, ready to paste into an issue.
func (r *Report) Markdown() string {
	if r.Missing {
		return r.Text()
	}
	var b strings.Builder
	fmt.Fprintf(&b, "# %s\n", r.markdownTitle())
	fmt.Fprintf(&b, "\n## What happened\n\n%s", fenced("text", r.TextEndingWith("")))
	fmt.Fprintf(&b, "\n## What was expected\n\n%s\n", r.expectation())
	for _, f := range first(r.faults(), reproducedFaults) {
		c := f.first()
		if c.Reproducer == "" {
			continue
		}
		fmt.Fprintf(&b, "\n## Reproducer for %s\n\n%s", markdownText(c.funcName()), fenced("go", c.Reproducer))
		if len(c.Around) > 0 {
			fmt.Fprintf(&b, "\nThe graph around it:\n\n%s", fenced("dot", dot(c.Around)))
		}
	}
	b.WriteString("\n## Versions\n\n")
	fmt.Fprintf(&b, "- Go: %s\n", runtime.Version())
	fmt.Fprintf(&b, "- Gorgonia: %s\n", gorgoniaVersion())
	fmt.Fprintf(&b, "- OS: %s/%s\n", runtime.GOOS, runtime.GOARCH)
	return b.String()
}

func (r *Report) markdownTitle() string {
	if len(r.Culprits) == 0 {
		return fmt.Sprintf("Gradient check on the %s: %s", r.Machine, r.Verdict)
	}
	return fmt.Sprintf("Wrong gradient of %s on the %s", markdownText(r.Culprits[0].funcName()), r.Machine)
}

// expectation says what a right gradient is, with the worst element as an example.
func (r *Report) expectation() string {
	const rule = "Backprop's gradient equals the derivative of the forward pass."
	in := r.worstInput()
	if in == nil {
		return rule
	}
	m := in.Mismatches[0]
	element := markdownText(in.Name)
	if len(m.Index) > 0 {
		element += " at " + markdownText(fmt.Sprint(m.Index))
	}
	return fmt.Sprintf("%s For %s, that is %.9g ± %.1g, not %.9g.", rule, element, m.Numeric, m.Uncertainty, m.Analytic)
}

// markdownText escapes all that Markdown, or HTML within it, would act on.
func markdownText(s string) string {
	var b strings.Builder
	for _, c := range textLine(s) {
		if strings.ContainsRune("\\`*_{}[]()<>#!|~&$@:", c) {
			b.WriteByte('\\')
		}
		b.WriteRune(c)
	}
	return b.String()
}

// fenced puts text in a code block that nothing in the text can close.
func fenced(language, text string) string {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + language + "\n" + strings.TrimSuffix(text, "\n") + "\n" + fence + "\n"
}

// dot writes a part of a graph in Graphviz's language.
func dot(sketch evidence.Sketch) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	var b strings.Builder
	b.WriteString("digraph {\n  node [shape=box];\n")
	for i, n := range sketch {
		style := ""
		if n.Culprit {
			style = `, color=red, penwidth=3, xlabel="culprit"`
		}
		label := escape.Replace(textLine(n.Label)) + `\n` + values.ShapeString(n.Shape)
		fmt.Fprintf(&b, "  n%d [label=\"%s\"%s];\n", i, label, style)
		for _, operand := range n.Operands {
			fmt.Fprintf(&b, "  n%d -> n%d;\n", operand, i)
		}
	}
	return b.String() + "}"
}

const gorgoniaModule = "gorgonia.org/gorgonia"

// gorgoniaVersion returns the version that is linked in.
func gorgoniaVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return gorgoniaSourceVersion()
	}
	for _, dep := range info.Deps {
		if dep.Path != gorgoniaModule {
			continue
		}
		if dep.Replace != nil {
			return strings.TrimSpace(dep.Version + ", replaced " + dep.Replace.Version)
		}
		return dep.Version
	}
	return gorgoniaSourceVersion()
}

// gorgoniaSourceVersion reads the version from the path of Gorgonia's source, since a test binary may
// carry no build information.
func gorgoniaSourceVersion() string {
	f := runtime.FuncForPC(reflect.ValueOf(G.NewGraph).Pointer())
	file, _ := f.FileLine(f.Entry())
	_, rest, found := strings.Cut(file, gorgoniaModule+"@")
	if !found {
		return "unknown"
	}
	version, _, _ := strings.Cut(rest, "/")
	return version
}
