package main

import (
	"strings"
	"testing"
)

func TestThePictureIsOfAFailureWithAKnownCulprit(t *testing.T) {
	r, err := check()
	if err != nil {
		t.Fatal(err)
	}
	if len(r.Culprits) != 1 || !strings.Contains(r.Culprits[0].Advice, "Dropout") {
		t.Errorf("want Dropout blamed:\n%v", r)
	}
}
