package gradcheck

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

// BugReport returns the report as Markdown that is ready to paste into an issue: what
// happened, what was expected, a reproducer and the graph around each of the first few
// culprits, and the versions of Go, Gorgonia and the OS.
func (r *Report) BugReport() string {
	if r == nil {
		return r.String()
	}
	var b strings.Builder
	if len(r.Culprits) > 0 {
		fmt.Fprintf(&b, "# Wrong gradient of %s on the %v\n", markdownText(r.Culprits[0].funcName()), r.Machine)
	} else {
		fmt.Fprintf(&b, "# Gradient check on the %v: %v\n", r.Machine, r.Verdict)
	}
	b.WriteString("\n## What happened\n\n" + fenced("text", r.String()))
	b.WriteString("\n## What was expected\n\nBackprop's gradient equals the derivative of the forward pass.")
	for _, in := range r.Inputs {
		if len(in.Mismatches) > 0 {
			m := in.Mismatches[0]
			fmt.Fprintf(&b, " For %s at %s, that is %.9g ± %.1g, not %.9g.", markdownText(in.Name), markdownText(fmt.Sprint(m.Index)), m.Numeric, m.Uncertainty, m.Analytic)
			break
		}
	}
	b.WriteString("\n")
	for _, c := range r.Culprits[:min(len(r.Culprits), 3)] {
		fmt.Fprintf(&b, "\n## Reproducer for %s\n\n%s", markdownText(c.funcName()), fenced("go", c.Reproducer))
		fmt.Fprintf(&b, "\nThe graph around it:\n\n%s", fenced("dot", dot(c.around)))
	}
	fmt.Fprintf(&b, "\n## Versions\n\n- Go: %s\n- Gorgonia: %s\n- OS: %s/%s\n", runtime.Version(), gorgoniaVersion(), runtime.GOOS, runtime.GOARCH)
	return b.String()
}

// markdownText escapes all that Markdown, or HTML within it, would act on.
func markdownText(s string) string {
	var b strings.Builder
	for _, c := range oneLine(s) {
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

func dot(sketch evidence.Sketch) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	var b strings.Builder
	b.WriteString("digraph {\n  node [shape=box];\n")
	for i, n := range sketch {
		style := ""
		if n.Culprit {
			style = `, color=red, penwidth=3, xlabel="culprit"`
		}
		fmt.Fprintf(&b, "  n%d [label=\"%s\\n%s\"%s];\n", i, escape.Replace(oneLine(n.Label)), values.ShapeString(n.Shape), style)
		for _, operand := range n.Operands {
			fmt.Fprintf(&b, "  n%d -> n%d;\n", operand, i)
		}
	}
	return b.String() + "}"
}

// gorgoniaVersion returns the version that is linked in, from the build information or
// else from the path of its source, since a test binary may carry none.
func gorgoniaVersion() string {
	const path = "gorgonia.org/gorgonia"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == path && dep.Replace != nil {
				return strings.TrimSpace(dep.Version + ", replaced " + dep.Replace.Version)
			} else if dep.Path == path {
				return dep.Version
			}
		}
	}
	f := runtime.FuncForPC(reflect.ValueOf(G.NewGraph).Pointer())
	file, _ := f.FileLine(f.Entry())
	if _, rest, ok := strings.Cut(file, path+"@"); ok {
		version, _, _ := strings.Cut(rest, "/")
		return version
	}
	return "unknown"
}
