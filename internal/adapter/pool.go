package adapter

import "gorgonia.org/tensor"

// EmptyTensorPool discards the tensors that wait in package tensor's pool. The LispMachine's UnbindAll puts a
// gradient there twice if two nodes share it, and two new tensors would then be the same one.
func EmptyTensorPool() {
	// The pool is a queue, so it is empty when this one comes back. A full pool does not take it.
	last := new(tensor.Dense)
	tensor.ReturnTensor(last)
	for range tensor.PoolSize {
		if tensor.New(tensor.Of(tensor.Byte), tensor.WithShape(1)) == last {
			return
		}
	}
}
