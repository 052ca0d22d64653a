package main

import (
	"cmp"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file writes the go.work that joins the user's modules with gradcheck. A changed go.mod would not
// do: it would need gradcheck's go line, and with that the program would get another language.

const (
	// shimPath is the module that installs the hooks. Its path lets it import the command's internal packages.
	shimPath = gradcheckPath + "/cmd/gradcheck/shim"
	// gonumPath is the one module of which gradcheck needs more packages than Gorgonia does.
	gonumPath = "gonum.org/v1/gonum"
	// guardPath is a module whose old versions do nothing but panic at start-up on a recent Go.
	guardPath = "go4.org/unsafe/assume-no-moving-gc"
)

// workspace is what the go.work and the shim's go.mod say of modules.
type workspace struct {
	requires map[string]string // the version of each module
	replaces map[string]string // what stands in for each "path" or "path version"
}

func (b *build) writeWorkspace() error {
	w := workspace{requires: map[string]string{}, replaces: map[string]string{}}
	if err := b.keepReplacements(w); err != nil {
		return err
	}
	b.keepVersions(w)
	if err := b.keepVendor(w); err != nil {
		return err
	}
	for path, dir := range map[string]string{gorgoniaPath: b.gorgoniaDir, gradcheckPath: b.source.dir} {
		if !b.project.isMain(path) {
			w.requires[path] = cmp.Or(b.source.requires[path], "v0.0.0")
			w.replace(path, strconv.Quote(dir))
		}
	}
	work, err := b.workFile(w)
	if err != nil {
		return err
	}
	return errors.Join(
		writeFile(filepath.Join(b.scratch, "go.work"), work),
		copyIfPresent(b.project.rootFile()+".sum", filepath.Join(b.scratch, "go.work.sum")),
		writeFile(filepath.Join(b.scratch, "shim", "go.mod"), b.shimModFile(w)),
		writeFile(filepath.Join(b.scratch, "shim", "shim.go"), b.shimSource()),
		copyIfPresent(filepath.Join(b.source.dir, "go.sum"), filepath.Join(b.scratch, "shim", "go.sum")),
	)
}

// replace makes one target stand in for every version of a module.
func (w workspace) replace(path, target string) {
	maps.DeleteFunc(w.replaces, func(old, _ string) bool { return strings.HasPrefix(old, path+" ") })
	w.replaces[path] = target
}

// targetOf writes the right side of a replace directive. A directory is relative to the user's root file.
func (p *project) targetOf(m module) string {
	switch {
	case m.Version != "":
		return m.Path + " " + m.Version
	case m.Dir != "":
		return strconv.Quote(m.Dir)
	case filepath.IsAbs(m.Path):
		return strconv.Quote(m.Path)
	}
	return strconv.Quote(filepath.Join(filepath.Dir(p.rootFile()), m.Path))
}

// keepReplacements takes over those of the user's go.work. Those of a go.mod apply by themselves.
func (b *build) keepReplacements(w workspace) error {
	if !b.project.inWorkspace() {
		return nil
	}
	type workFile struct{ Replace []struct{ Old, New module } }
	files, err := goJSON[workFile](exec.Command("go", "work", "edit", "-json"))
	if err != nil {
		return err
	}
	for _, r := range files[0].Replace {
		w.replaces[strings.TrimSpace(r.Old.Path+" "+r.Old.Version)] = b.project.targetOf(r.New)
	}
	return nil
}

// keepVersions stops gradcheck's requirements from raising the user's, which could change their results.
func (b *build) keepVersions(w workspace) {
	for path, m := range b.project.used {
		switch {
		case m.Main, b.mayRaise(path):
		case m.Replace != nil:
			w.replace(path, b.project.targetOf(*m.Replace))
		default:
			w.replace(path, b.project.targetOf(m))
		}
	}
}

// mayRaise reports whether the build may have a later version of a module than the user has.
func (b *build) mayRaise(path string) bool {
	_, isRequired := b.source.requires[path]
	return path == guardPath || b.upgraded && isRequired
}

// vendoredModule matches an entry of modules.txt. Its groups are the path, the version and the go line.
var vendoredModule = regexp.MustCompile(`(?m)^# (\S+) (v\S+).*(?:\n##.*\bgo ([0-9a-z.]+))?`)

// keepVendor makes a module of each directory in vendor, which a workspace elsewhere would not read.
func (b *build) keepVendor(w workspace) error {
	if !b.project.isVendored() {
		return nil
	}
	list, err := os.ReadFile(filepath.Join(b.project.vendorDir(), "modules.txt"))
	if err != nil {
		return err
	}
	for _, entry := range vendoredModule.FindAllStringSubmatch(string(list), -1) {
		path := entry[1]
		w.requires[path] = entry[2]
		if path == gonumPath || b.mayRaise(path) || b.project.isMain(path) {
			continue
		}
		dir := filepath.Join(b.project.vendorDir(), path)
		w.replace(path, strconv.Quote(dir))
		modFile := fmt.Sprintf("module %s\ngo %s\n", path, cmp.Or(entry[3], defaultGoVersion))
		if err := b.replaceFile(filepath.Join(dir, "go.mod"), []byte(modFile)); err != nil {
			return err
		}
	}
	return nil
}

// defaultGoVersion is what the go tool assumes of a module that has no go line.
const defaultGoVersion = "1.16"

// These match the directives that a go.mod and a go.work have in common.
var (
	goLine         = regexp.MustCompile(`(?m)^\s*go\s+([0-9a-z.]+)`)
	runtimeOptions = regexp.MustCompile(`(?m)^\s*(toolchain\s.*|godebug\s*\([^)]*\)|godebug\s.*)`)
	defaultGodebug = regexp.MustCompile(`\bdefault=go`)
	comment        = regexp.MustCompile(`//.*`)
)

func (b *build) workFile(w workspace) ([]byte, error) {
	root, err := os.ReadFile(b.project.rootFile())
	if err != nil {
		return nil, err
	}
	root = comment.ReplaceAll(root, nil)
	theirs := defaultGoVersion
	if match := goLine.FindSubmatch(root); match != nil {
		theirs = string(match[1])
	}
	latest := theirs
	if version.Compare("go"+theirs, "go"+b.source.goVersion) < 0 {
		latest = b.source.goVersion
	}

	work := fmt.Appendf(nil, "go %s\n", latest)
	for _, directive := range runtimeOptions.FindAll(root, -1) {
		work = fmt.Appendf(work, "%s\n", directive)
	}
	if !defaultGodebug.Match(work) { // or the new go line would change the runtime's behaviour, as of rand.Seed
		work = fmt.Appendf(work, "godebug default=%s\n", version.Lang("go"+theirs))
	}
	work = fmt.Appendf(work, "use ./shim\n")
	for _, m := range b.project.mains {
		work = fmt.Appendf(work, "use %q\n", m.Dir)
	}
	for _, old := range slices.Sorted(maps.Keys(w.replaces)) {
		work = fmt.Appendf(work, "replace %s => %s\n", old, w.replaces[old])
	}
	return work, nil
}

func (b *build) shimModFile(w workspace) []byte {
	file := fmt.Appendf(nil, "module %s\ngo %s\n", shimPath, b.source.goVersion)
	for _, path := range slices.Sorted(maps.Keys(w.requires)) {
		file = fmt.Appendf(file, "require %s %s\n", path, w.requires[path])
	}
	return file
}

func copyIfPresent(from, to string) error {
	content, err := os.ReadFile(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return writeFile(to, content)
}
