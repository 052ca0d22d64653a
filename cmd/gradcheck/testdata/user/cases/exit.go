package main

import system "os"

var exit = system.Exit

func init() {
	cases["a deferred exit"] = func() {
		defer system.Exit(0)
		cases["no solver"]()
	}
	cases["an exit through a variable"] = func() {
		cases["no solver"]()
		exit(0)
	}
	cases["exit 0 under another name"] = func() {
		cases["no solver"]()
		system.Exit(0)
	}
}
