// Plain prints what must be the same with the command as without it.
package main

import (
	"fmt"
	"io/ioutil"
	"math/rand"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	G "gorgonia.org/gorgonia"

	"example.test/user/model"
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == "wait" {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGTERM)
		fmt.Println("waiting")
		fmt.Println(<-signals)
		os.Exit(7)
	}
	input, err := ioutil.ReadAll(os.Stdin)
	model.Must(err)
	fmt.Printf("%s %q %q\n", filepath.Base(os.Args[0]), os.Args[1:], input)

	var variables []*int
	for i := 0; i < 2; i++ {
		variables = append(variables, &i)
	}
	fmt.Println("the loop has one variable:", variables[0] == variables[1])

	rand.Seed(1) // this does nothing in a module of Go 1.24
	net := model.OnTape(G.Tanh)
	net.Train(G.NewAdamSolver(), 20)
	fmt.Printf("%x %v\n", net.W.Value().Data(), rand.Int())
}
