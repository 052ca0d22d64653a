package main

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkWarmStart gives the seconds that gradcheck run takes more than go run.
func BenchmarkWarmStart(b *testing.B) {
	u := newUser(b)
	timed := func(program string) time.Duration {
		start := time.Now()
		u.run(program, "run", "./speed", "-steps=0").expect(0)
		return time.Since(start)
	}
	timed("go")
	timed(u.command)
	var extra time.Duration
	for range b.N {
		extra += timed(u.command) - timed("go")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(extra.Seconds()/float64(b.N), "extra-s")
}

// BenchmarkTraining gives the time of building and training a network with the hooks, over that without.
// The two programs have their code at different addresses, which alone moves a ratio by a few percent.
func BenchmarkTraining(b *testing.B) {
	u := newUser(b)
	plain := filepath.Join(b.TempDir(), "plain.exe")
	hooked := filepath.Join(b.TempDir(), "hooked.exe")
	u.goTool("build", "-o", plain, "./speed")
	u.gradcheck("build", "-o", hooked, "./speed").expect(0)
	for _, arguments := range []string{
		"-inputs=784 -hidden=128 -batch=64 -steps=1000",
		"-inputs=4 -hidden=8 -batch=16 -steps=20000",
		"-inputs=4 -hidden=8 -batch=16 -steps=5000 -rebuild",
		"-inputs=4 -hidden=8 -batch=16 -steps=20000 -renew",
	} {
		b.Run(arguments, func(b *testing.B) {
			seconds := func(program string) float64 {
				output := u.run(program, strings.Fields(arguments)...).expect(0).stdout
				s, err := strconv.ParseFloat(strings.TrimSpace(output), 64)
				must(b, err)
				return s
			}
			var with, without float64
			for range b.N {
				without += seconds(plain)
				with += seconds(hooked)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(with/without, "ratio")
		})
	}
}
