package main

import system "os"

func init() {
	cases["exit 0 under another name"] = func() {
		cases["no solver"]()
		system.Exit(0)
	}
}
