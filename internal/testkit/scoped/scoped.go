// Package scoped gives a test a context and a working directory that last until the test ends.
// Package testing has both from Go 1.24, which is newer than this module requires.
package scoped

import (
	"context"
	"os"
	"testing"
)

// Context returns a context that is cancelled when the test ends.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	return ctx
}

// Chdir makes dir the working directory until the test ends. The test must not be parallel.
func Chdir(t testing.TB, dir string) {
	t.Helper()
	previous, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PWD", dir) // This also refuses a parallel test.
	err = os.Chdir(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		err := os.Chdir(previous)
		if err != nil {
			t.Error(err)
		}
	})
}
