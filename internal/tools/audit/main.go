// Package audit checks every differentiable function that Gorgonia exports, and writes
// what it finds as two pages of the manual.
//
// Each verdict of the checker is confirmed without it, by running Gorgonia alone
// against a formula. Each call is then repaired, before G.Grad and after, and run
// against the formula again. If the checker disagrees with the formula, or Repair
// leaves a fault with no known reason, the audit says so and writes nothing.
package audit

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Main runs the audit as the command line says.
func Main() {
	work()
	log.SetFlags(0)
	log.SetPrefix("audit: ")
	path := flag.String("o", "", "write both pages to this one `file`, and not to docs/audit.md and docs/audit-tables.md")
	name := flag.String("show", "", "print each run of this `function`, and write no page")
	flag.Parse()
	var err error
	switch {
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q; see -h", flag.Arg(0))
	case *name != "":
		err = show(*name)
	default:
		err = write(*path)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// write writes both pages to one file or, if path is empty, each to its place in the manual.
func write(path string) error {
	dir := "docs"
	if path != "" {
		dir = filepath.Dir(path)
	}
	if _, err := os.Stat(dir); err != nil {
		return fmt.Errorf("%w; run this from the root of the repository, or give -o", err)
	}
	all, err := audit(functions(), 0)
	if err == nil {
		err = disputes(all)
	}
	if err != nil {
		return err
	}
	fmt.Println(tally(all))
	texts := pages(all)
	if path != "" {
		return writeFile(path, onePage(texts))
	}
	return errors.Join(
		writeFile(filepath.Join(dir, overviewFile), texts[overviewFile]),
		writeFile(filepath.Join(dir, tablesFile), texts[tablesFile]),
	)
}

func writeFile(path, text string) error {
	fmt.Printf("Writing %s.\n", path)
	return os.WriteFile(path, []byte(text), 0o644)
}

func disputes(all []audited) error {
	var errs []error
	for _, a := range all {
		for _, r := range a.results {
			if dispute := r.dispute(); dispute != "" {
				errs = append(errs, fmt.Errorf("%s on the %v: %s", a.name, r.run, dispute))
			}
		}
	}
	return errors.Join(errs...)
}

func show(name string) error {
	chosen := slices.DeleteFunc(functions(), func(f function) bool { return f.name != name })
	if len(chosen) == 0 {
		return fmt.Errorf("no function %q is audited; docs/audit-tables.md lists those that are", name)
	}
	all, err := audit(chosen, 0)
	if err != nil {
		return err
	}
	for _, r := range all[0].results {
		fmt.Printf("%v: %s\n", r.run, r.status())
		if d := r.difference(); d != nil {
			fmt.Printf("\tgot %s, want %s\n", d.Got, d.Want)
		}
		for _, message := range []string{r.Checked.Err, r.Witnessed.Err, r.Witnessed.RerunErr} {
			if message != "" {
				fmt.Printf("\t%s\n", strings.ReplaceAll(message, "\n", " "))
			}
		}
	}
	return disputes(all)
}
