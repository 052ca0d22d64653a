// Package loop checks what lies between right ops and a right step of training: the user's
// machine, the wiring of their graph, and their loop. It finds out why a solver gets a wrong
// gradient, and keeps the history of a run of training.
//
// Watcher.Step reads a step (step.go), finds what has changed (schedule.go) and makes the cheap tests
// (symptom.go). A full check (stepcheck.go) follows if the schedule, a change or a symptom calls for
// one, and cause.go explains a failure. The step is then applied and recorded (history.go, health.go).
package loop
