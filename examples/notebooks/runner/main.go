// Command runner runs notebooks through gomacro, the interpreter inside the
// gophernotes kernel. It fails if a cell fails, or if a cell's report is not
// the one that the cell's metadata expects.
//
// Usage, from the directory that holds the notebooks:
//
//	go run ./runner [-update] [notebook.ipynb ...]
//
// With no names it runs every notebook. With -update it also saves the outputs
// of each notebook that ran as expected.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

func main() {
	update := flag.Bool("update", false, "save the outputs in the notebooks")
	flag.Parse()
	if err := runAll(flag.Args(), *update); err != nil {
		fmt.Fprintln(os.Stderr, "runner:", err)
		os.Exit(1)
	}
}

func runAll(names []string, update bool) (err error) {
	if len(names) == 0 {
		if names, err = filepath.Glob("*.ipynb"); err != nil {
			return err
		}
	}
	if len(names) == 0 {
		return errors.New("there are no notebooks here; run it in examples/notebooks")
	}
	books := make([]*notebook, len(names))
	for i, name := range names {
		if books[i], err = load(name); err != nil {
			return err
		}
	}

	start := time.Now()
	if err := preload(books); err != nil {
		return err
	}
	fmt.Printf("ok    imports (%.0f s)\n", time.Since(start).Seconds())

	failed := 0
	for i, book := range books {
		start := time.Now()
		err := run(book)
		if err == nil && update {
			err = book.save(names[i])
		}
		if err != nil {
			failed++
			fmt.Printf("FAIL  %s: %v\n", names[i], err)
			continue
		}
		fmt.Printf("ok    %s (%.0f s)\n", names[i], time.Since(start).Seconds())
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d notebooks failed", failed, len(books))
	}
	return nil
}

// run executes the code cells in a new interpreter, and replaces their outputs.
func run(book *notebook) error {
	k := newKernel()
	for i, c := range book.code() {
		count := i + 1
		got, err := k.execute(string(c.Source))
		if err == nil {
			err = verify(c, got.values)
		}
		if err != nil {
			return fmt.Errorf("code cell %d: %w\n%s%s", count, err, got.stdout, got.stderr)
		}
		outputs := got.outputs(count)
		c.ExecutionCount, c.Outputs = &count, &outputs
	}
	return nil
}
