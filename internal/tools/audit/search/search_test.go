package search

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"
)

var (
	caseCount = flag.Int("cases", 200, "how many cases to try")
	firstSeed = flag.Uint64("first", 0, "the seed of the first case")
)

func TestMain(m *testing.M) {
	work()
	os.Exit(m.Run())
}

func TestNoFaultIsLeftUnlisted(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector, which runs the short tests, changes how Gorgonia's pools reuse memory")
	}
	results, err := search(*firstSeed, *caseCount, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var endings [faulty + 1]int
	unseenFaults := map[string]int{}
	for _, r := range results {
		worst := r.worst()
		endings[worst.Ending]++
		if worst.Ending == unseen {
			unseenFaults[worst.Detail]++
		}
		if worst.Ending == faulty {
			t.Error(r)
		} else if *caseCount == 1 {
			t.Log(r)
		}
	}
	for e, count := range endings {
		t.Logf("%6d %v", count, ending(e))
	}
	for _, cause := range slices.Sorted(maps.Keys(unseenFaults)) {
		t.Logf("%6d on the page: %s", unseenFaults[cause], cause)
	}
	// A mistake in the search could make every call fail, which would count as fine.
	if *caseCount >= 100 && endings[right]+endings[repaired] < *caseCount*3/4 {
		t.Error("too few cases were compared with their formulas")
	}
}
