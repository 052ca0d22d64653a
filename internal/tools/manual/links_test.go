package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	relativeLink = regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation  = regexp.MustCompile(`[^\w -]`)
)

// prose returns a page without its fenced blocks.
func prose(t *testing.T, path string) string {
	return fencedBlock.ReplaceAllString(read(t, path), "")
}

// anchors returns the names that GitHub gives to the headings of a page.
func anchors(t *testing.T, path string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(prose(t, path), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func docs(t *testing.T) []string {
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	must(t, err)
	if len(paths) == 0 {
		t.Fatal("there is no page in docs")
	}
	return paths
}

func TestEachLinkLeadsToAFileAndAHeading(t *testing.T) {
	for _, page := range append(docs(t), readme) {
		for _, link := range relativeLink.FindAllStringSubmatch(prose(t, page), -1) {
			file, anchor := link[1], link[2]
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, file, err)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to #%s, which is no heading of %s", page, anchor, target)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	text := prose(t, readme)
	for _, page := range docs(t) {
		if name := "docs/" + filepath.Base(page); !strings.Contains(text, "]("+name+")") {
			t.Errorf("the README does not link to %s", name)
		}
	}
}
