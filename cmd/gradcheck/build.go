package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// build is the user's build with the hooks in it. It is a workspace and an overlay in a scratch
// directory, so none of their files changes.
type build struct {
	*request
	project *project
	scratch string

	source      *source           // of gradcheck; nil if nothing uses Gorgonia, and the build is a plain one
	gorgoniaDir string            // where the build finds Gorgonia
	upgraded    bool              // the user's own Gorgonia is too old
	overlay     map[string]string // for each file that is replaced or added, the file to read
}

func prepare(req *request, scratch string) (*build, error) {
	p, err := readProject(req)
	if err != nil {
		return nil, err
	}
	b := &build{request: req, project: p, scratch: scratch, overlay: map[string]string{}}
	if p.gorgonia == nil || len(p.hosts) == 0 {
		if req.verb == verbBuild {
			tell("the program does not use Gorgonia, so it will check nothing")
		}
		return b, nil
	}
	unsupported := []string{"overlay", "modfile"}
	if req.verb != verbTest { // the cover tool does not read an overlay, but it leaves test files alone
		unsupported = append(unsupported, "cover", "covermode", "coverpkg")
	}
	for _, name := range unsupported {
		if b.hasGoFlag(name) {
			return nil, fmt.Errorf("the flag -%s cannot be combined with gradcheck's own workspace and overlay; leave it out", name)
		}
	}
	if b.source, err = findSource(p); err != nil {
		return nil, err
	}
	for _, step := range []func() error{b.findGorgonia, b.instrument, b.writeWorkspace} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	for _, host := range p.hosts {
		if err := b.inject(host); err != nil {
			return nil, err
		}
	}
	return b, b.writeOverlay()
}

func (b *build) hasGoFlag(name string) bool {
	_, found := lastValue(slices.Concat(strings.Fields(b.project.env.GOFLAGS), b.goWords()), name)
	return found
}

// goCommand returns a command of the go tool that sees the hooks.
func (b *build) goCommand(verb string, arguments ...string) *exec.Cmd {
	if b.source == nil {
		return exec.Command("go", slices.Concat([]string{verb}, b.project.modFlag(b.request), arguments)...)
	}
	own := []string{verb, "-mod=readonly", "-overlay=" + filepath.Join(b.scratch, "overlay.json")}
	cmd := exec.Command("go", slices.Concat(own, arguments)...)
	cmd.Env = append(os.Environ(), "GOWORK="+filepath.Join(b.scratch, "go.work"))
	return cmd
}

// blameHooks returns an error if the hooks do not build by themselves, so that a failure is not the program's.
func (b *build) blameHooks() error {
	if b.source == nil {
		return nil
	}
	if b.goCommand("build", append(b.selectingFlags(), shimPath)...).Run() != nil {
		return b.cannotInstrument(errors.New("it does not build with the hooks, for the reason above"))
	}
	return nil
}

func (b *build) cannotInstrument(cause error) error {
	return fmt.Errorf("cannot instrument the Gorgonia in %s: %w.\ngradcheck supports %s %s, and forks that keep its functions and fields",
		b.gorgoniaDir, cause, gorgoniaPath, b.source.requires[gorgoniaPath])
}

// replaceFile makes the build read content in place of a file, which need not exist.
func (b *build) replaceFile(path string, content []byte) error {
	// The name is kept, because vet prints it.
	actual := filepath.Join(b.scratch, "overlay", fmt.Sprint(len(b.overlay)), filepath.Base(path))
	b.overlay[path] = actual
	return writeFile(actual, content)
}

func (b *build) writeOverlay() error {
	content, err := json.Marshal(struct{ Replace map[string]string }{b.overlay})
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(b.scratch, "overlay.json"), content)
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o666)
}
