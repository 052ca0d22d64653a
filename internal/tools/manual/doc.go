// Package manual holds the tests that keep the README and docs/ true. They follow the pages as a
// reader would, and compare what each command prints with what the page shows. To rewrite that:
//
//	go test ./internal/tools/manual -update
package manual
