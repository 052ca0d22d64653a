package words

import (
	"strings"
	"testing"
)

func TestCount(t *testing.T) {
	for n, want := range []string{"0 steps", "1 step", "2 steps"} {
		if got := Count(n, "step"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEnumerate(t *testing.T) {
	for names, want := range map[string]string{
		"":                    "",
		"a":                   "a",
		"a b":                 "a and b",
		"a b c d e f g h":     "a, b, c, d, e, f, g and h",
		"a b c d e f g h i j": "a, b, c, d, e, f, g, h and 2 more",
	} {
		list := strings.Fields(names)
		if got := Enumerate(list); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if strings.Join(list, " ") != names {
			t.Errorf("the list became %v", list)
		}
	}
}
