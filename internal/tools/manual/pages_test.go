package manual

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the output that the pages show")

const (
	root   = "../../.."
	readme = root + "/README.md"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

var fencedBlock = regexp.MustCompile("(?ms)^```(\\w*) ?(\\S*)\n(.*?)^```$")

// block is a fenced block of a page. A file name may follow the language; GitHub does not show it.
type block struct {
	language string
	file     string
	text     string
}

// follow goes through the blocks of a page. It runs the command of each console block, checks the
// output that the block shows, and returns those outputs. It hands every other block to do.
func (p project) follow(path string, do func(block)) (outputs []string) {
	page := read(p.t, path)
	current := fencedBlock.ReplaceAllStringFunc(page, func(fenced string) string {
		match := fencedBlock.FindStringSubmatch(fenced)
		b := block{language: match[1], file: match[2], text: match[3]}
		if b.language != "console" {
			do(b)
			return fenced
		}
		prompt, shown, _ := strings.Cut(b.text, "\n")
		output := p.run(strings.TrimPrefix(prompt, "$ "))
		outputs = append(outputs, output)
		if output != shown && !*update {
			p.t.Errorf("%s is out of date; run go test ./internal/tools/manual -update\n%s\n%s", path, prompt, output)
		}
		return "```console\n" + prompt + "\n" + output + "```"
	})
	if *update {
		must(p.t, os.WriteFile(path, []byte(current), 0o644))
	}
	return outputs
}

// wantOutputs checks that each output matches its pattern. The patterns hold what the prose says of
// the outputs, so that -update cannot make the two disagree.
func wantOutputs(t *testing.T, outputs []string, patterns ...string) {
	t.Helper()
	if len(outputs) != len(patterns) {
		t.Fatalf("got %d outputs, want %d", len(outputs), len(patterns))
	}
	for k, pattern := range patterns {
		if !regexp.MustCompile("(?s)" + pattern).MatchString(outputs[k]) {
			t.Errorf("output %d does not match %q:\n%s", k, pattern, outputs[k])
		}
	}
}

func TestTheReadmesFirstTestPassesAndThenFails(t *testing.T) {
	const file = "gradients_test.go"
	p := newProject(t)
	outputs := p.follow(readme, func(b block) {
		if b.file == file {
			p.write(file, b.text)
			wantOutputs(t, []string{p.run("go test")}, `^PASS\n$`)
			p.replace(file, "ops_extra.Log2", "G.Log2")
		}
	})
	wantOutputs(t, outputs, `^--- FAIL: TestGradients.*Culprit: G\.Log2`)
}

func TestTheTutorial(t *testing.T) {
	p := newProject(t)
	sources := map[string]string{}
	for _, name := range []string{"main.go", "network.go"} {
		sources[name] = read(t, filepath.Join(root, "examples", "tutorial", name))
		p.write(name, sources[name])
	}
	outputs := p.follow(filepath.Join(root, "docs", "tutorial.md"), func(b block) {
		source, isOfTheExample := sources[b.file]
		switch {
		case b.language == "diff":
			p.patch(b.file, b.text)
		case isOfTheExample && !strings.Contains(source, b.text):
			t.Errorf("%s does not hold the code that the tutorial quotes:\n%s", b.file, b.text)
		case !isOfTheExample && b.file != "":
			p.write(b.file, b.text)
		}
	})
	wantOutputs(t, outputs,
		`step 100: cost 0\.0[5-9].*step 300: cost 0\.[1-9]`,
		`step 1\b.*Culprit: G\.InverseSqrt.*Where:.*Error:.*Fix:.*Inputs:`,
		`step 300: cost 0\.00[0-4].*Pass`,
		`^PASS\n$`,
	)
}

func TestTheFunctionsForALayerLibrary(t *testing.T) {
	p := newProject(t)
	source := read(t, filepath.Join("testdata", "library_test.go"))
	p.follow(filepath.Join(root, "docs", "libraries.md"), func(b block) { source += "\n" + b.text })
	p.write("library_test.go", source)
	wantOutputs(t, []string{p.run("go test")}, `ERROR gradcheck: wrong gradient.*\nPASS\n$`)
}
