// Cases runs the case that its argument names. A comment with an @ gives a line a name for the tests.
package main

import (
	"os"

	G "gorgonia.org/gorgonia"
)

var cases = map[string]func(){}

// early is made before main starts.
var early = G.NewGraph()

func main() {
	cases[os.Args[1]]()
}
