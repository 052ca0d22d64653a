package main

import (
	_ "embed"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

//go:embed iris.csv
var irisCSV string

const measurements = 4

var species = []string{"setosa", "versicolor", "virginica"}

// loadIris returns a row of measurements for each flower, and a row that has a 1 for
// its species. Edgar Anderson measured the flowers, and R. A. Fisher published them.
func loadIris() (flowers, labels G.Value, err error) {
	reader := csv.NewReader(strings.NewReader(irisCSV))
	reader.Comment = '#'
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, nil, err
	}
	var lengths []float64
	oneHot := make([]float64, len(rows)*len(species))
	for i, row := range rows {
		for _, field := range row[:measurements] {
			length, err := strconv.ParseFloat(field, 64)
			if err != nil {
				return nil, nil, err
			}
			lengths = append(lengths, length)
		}
		oneHot[i*len(species)+slices.Index(species, row[measurements])] = 1
	}
	return gradcheck.NewTensor(lengths, len(rows), measurements), gradcheck.NewTensor(oneHot, len(rows), len(species)), nil
}
