// Audit checks every differentiable function that Gorgonia exports, and writes
// what it finds as two pages of the manual.
//
// Usage, from the root of the repository:
//
//	go run ./examples/audit              # rewrites docs/audit.md and docs/audit-tables.md
//	go run ./examples/audit -o audit.md  # writes both to one file
//	go run ./examples/audit -show Log2   # prints each run of one function
package main

import "github.com/gradcheck/gradcheck/internal/tools/audit"

func main() { audit.Main() }
