package models_test

import (
	"fmt"
	"log"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/models"
)

func ExampleInputs() {
	inputs, err := models.Inputs("MNIST", 2, tensor.Float32, 1)
	if err != nil {
		log.Fatal(err)
	}
	for _, v := range inputs {
		fmt.Println(v.Dtype(), v.Shape())
	}
	// Output:
	// float32 (5, 4)
	// float32 (4, 9)
	// float32 (9, 3)
	// int (5)
}
