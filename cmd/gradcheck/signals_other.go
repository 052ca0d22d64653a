//go:build !(linux || darwin || freebsd || netbsd || dragonfly)

package main

import "os"

// caughtSignals are those that are meant for the program.
var caughtSignals = []os.Signal{os.Interrupt}

// cameFromTerminal is true because Windows sends Ctrl-C to every process of a console.
func cameFromTerminal(os.Signal) bool { return true }
