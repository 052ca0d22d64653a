package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// supervise runs a command with our standard streams and signals, and returns its exit status.
func supervise(cmd *exec.Cmd) (int, error) {
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	signals := make(chan os.Signal, len(caughtSignals))
	for _, s := range caughtSignals {
		if !signal.Ignored(s) { // as under nohup; the child then ignores it too
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			if !cameFromTerminal(s) {
				_ = cmd.Process.Signal(s) // it fails only if the child has just ended
			}
		case err := <-ended:
			return statusOf(err)
		}
	}
}

// signalledStatus plus the number of a signal is what a shell gives for a program that the signal killed.
const signalledStatus = 128

func statusOf(err error) (int, error) {
	var exit *exec.ExitError
	if !errors.As(err, &exit) {
		return 0, err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		tell("%v", exit)
		return signalledStatus + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}
