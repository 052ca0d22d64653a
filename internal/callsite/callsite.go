// Package callsite says which line of a user's program made a node.
//
// Gorgonia does not record that. The gradcheck command builds a program against a copy of Gorgonia that
// does, and then calls [SetSource]. In any other program no site is known.
package callsite

import (
	"fmt"
	"path/filepath"

	G "gorgonia.org/gorgonia"
)

// Frame is a line of source.
type Frame struct {
	File string
	Line int
}

// String returns "file.go:42", or "" for the zero Frame.
func (f Frame) String() string {
	if f.File == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", filepath.Base(f.File), f.Line)
}

// Site is a call that made a node. The zero Site is an unknown one.
type Site struct {
	Function string  // what was called, as a user writes it: "G.Dropout"
	Call     Frame   // the line of the call
	Callers  []Frame // up to three lines of the user's module that led to it, innermost first
}

// IsKnown reports whether s is not the zero Site.
func (s Site) IsKnown() bool { return s.Call.File != "" }

var source = func(*G.Node) Site { return Site{} }

// SetSource makes [Of] ask lookup. It must be called while the program initialises.
func SetSource(lookup func(*G.Node) Site) { source = lookup }

// Of returns the call that made a node of the user's graph.
func Of(n *G.Node) Site { return source(n) }
