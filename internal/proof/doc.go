// Package proof has no code of its own. Its tests and benchmarks measure, through the
// public API, what the manual claims: verdicts on hard and on random cases, blame,
// reproducers, speed, and that the manual's snippets compile.
package proof
