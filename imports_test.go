package gradcheck_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const modulePath = "github.com/gradcheck/gradcheck"

// importsOf returns, for each package of the module, what a template of go list gives.
func importsOf(t *testing.T, field string) map[string][]string {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...").Output()
	must(t, err)
	imports := map[string][]string{}
	for _, line := range strings.Split(strings.TrimSpace(string(out)), "\n") {
		paths := strings.Fields(strings.ReplaceAll(line, modulePath, "gradcheck"))
		imports[paths[0]] = paths[1:]
	}
	return imports
}

// layers returns the row of each package in the first table of docs/architecture.md.
func layers(t *testing.T) map[string]int {
	page, err := os.ReadFile("docs/architecture.md")
	must(t, err)
	_, table, _ := strings.Cut(string(page), "| package | job |\n|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := map[string]int{"gradcheck": 0}
	for row, line := range strings.Split(table, "\n") {
		for _, name := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(strings.Split(line, "|")[1], -1) {
			rows["gradcheck/"+name[1]] = row
		}
	}
	return rows
}

func TestEachPackageImportsOnlyThoseBelowItInTheManual(t *testing.T) {
	rows := layers(t)
	notInTheLibrary := regexp.MustCompile(`^gradcheck/(cmd|examples|internal/(testkit|tools|proof))\b`)
	for importer, imports := range importsOf(t, "Imports") {
		if notInTheLibrary.MatchString(importer) {
			continue
		}
		row, listed := rows[importer]
		if !listed {
			t.Errorf("docs/architecture.md does not list %s", importer)
			continue
		}
		for _, imported := range imports {
			if strings.HasPrefix(imported, "gradcheck") && rows[imported] <= row {
				t.Errorf("%s imports %s, which is not below it", importer, imported)
			}
		}
	}
}

func TestWhatAPackageMayNotDependOn(t *testing.T) {
	dependencies := importsOf(t, "Deps")
	for _, rule := range []struct{ of, forbidden string }{
		{"gradcheck", `^testing$`},
		{"gradcheck/cmd/gradcheck", `^[a-z0-9]+\.[a-z]+/`}, // it needs only the standard library
		{"gradcheck/ops_extra", `^(testing|gradcheck|gradcheck/internal/.*)$`},
		{"gradcheck/models", `^(testing|gradcheck|gradcheck/internal/.*)$`},
		{"gradcheck/internal/stack", `^(gradcheck|gorgonia\.org)`},          // which is why any package may use it
		{"gradcheck/internal/diff", `^gorgonia`},                            // it sees only numbers and a function
		{"gradcheck/internal/replay", `^gradcheck/internal/backprop$`},      // it never uses an op's gradient
		{"gradcheck/internal/testkit/oracle", `^(gradcheck|gorgonia\.org)`}, // it is an independent witness
	} {
		if len(dependencies[rule.of]) == 0 {
			t.Errorf("there is no package %s", rule.of)
		}
		forbidden := regexp.MustCompile(rule.forbidden)
		isForbidden := func(path string) bool { return path != "gradcheck/internal/stack" && forbidden.MatchString(path) }
		if at := slices.IndexFunc(dependencies[rule.of], isForbidden); at >= 0 {
			t.Errorf("%s depends on %s", rule.of, dependencies[rule.of][at])
		}
	}
}
