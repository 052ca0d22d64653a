// Package loop checks what lies between right ops and a right step of training: the user's
// machine, the wiring of their graph, and their loop. It finds out why a solver gets a wrong
// gradient, and keeps the history of a run of training.
package loop
