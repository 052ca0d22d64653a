package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

// This file finds the source of gradcheck and of Gorgonia.

// source is gradcheck's own module, from which the hooks are compiled.
type source struct {
	dir       string
	goVersion string
	requires  map[string]string // the version of each module
}

func findSource(p *project) (*source, error) {
	dir, err := sourceDir(p)
	if err != nil {
		return nil, err
	}
	type modFile struct {
		Go      string
		Require []module
	}
	files, err := goJSON[modFile](exec.Command("go", "mod", "edit", "-json", filepath.Join(dir, "go.mod")))
	if err != nil {
		return nil, err
	}
	s := &source{dir: dir, goVersion: files[0].Go, requires: map[string]string{}}
	for _, required := range files[0].Require {
		s.requires[required.Path] = required.Version
	}
	return s, nil
}

// sourceDir returns the directory from which the command was built, or else another that holds its version.
func sourceDir(p *project) (string, error) {
	_, file, _, _ := runtime.Caller(0)
	built := filepath.Join(file, "..", "..", "..")
	if !filepath.IsAbs(built) { // -trimpath leaves module@version
		built = filepath.Join(p.env.GOMODCACHE, built)
	}
	// A vendor directory, from which go tool may have built the command, has no hooks.
	for _, dir := range slices.Concat([]string{built, p.used[gradcheckPath].Dir}, directoriesAboveCommand()) {
		if dir != "" && exists(filepath.Join(dir, "cmd", "gradcheck", "internal", "hooks")) {
			return dir, nil
		}
	}
	const remedy = "install it again with: go install " + gradcheckPath + "/cmd/gradcheck@latest"
	info, ok := debug.ReadBuildInfo()
	if !ok || !strings.HasPrefix(info.Main.Version, "v") {
		return "", errors.New("the checkout that this command was built in has gone, or -trimpath hid it; " + remedy)
	}
	dir, err := download(gradcheckPath+"@"+info.Main.Version, os.TempDir())
	if err != nil {
		return "", fmt.Errorf("cannot get the source of this command; %s\n%w", remedy, err)
	}
	return dir, nil
}

// directoriesAboveCommand includes the checkout, if the command still lies in one.
func directoriesAboveCommand() (dirs []string) {
	path, _ := os.Executable() // without it there is just no such directory
	for path != "" && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		dirs = append(dirs, path)
	}
	return dirs
}

// download puts a module in the module cache, and returns its directory. The go.mod in dir, if there
// is one, gives a missing version.
func download(query, dir string) (string, error) {
	cmd := exec.Command("go", "mod", "download", "-json", query)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GOWORK=off")
	modules, err := goJSON[module](cmd)
	if err != nil {
		return "", err
	}
	return modules[0].Dir, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// findGorgonia chooses the Gorgonia to build with, in a place where an overlay may change it.
func (b *build) findGorgonia() (err error) {
	p := b.project
	b.gorgoniaDir = p.gorgonia.Dir
	version := releaseOf(p.gorgonia.Module)
	if supported := b.source.requires[gorgoniaPath]; version != "" && isOlder(version, supported) {
		tell("the program pins Gorgonia %s, which is too old to check, so %s was used", version, supported)
		b.upgraded = true
		if b.gorgoniaDir, err = download(gorgoniaPath, b.source.dir); err != nil {
			return err
		}
	}
	if isInside(b.gorgoniaDir, p.env.GOMODCACHE) {
		b.gorgoniaDir, err = cachedCopy(b.gorgoniaDir, p.env.GOMODCACHE)
	}
	return err
}

// releaseOf returns the version of a module, or "" if a fork or a directory stands in for it.
func releaseOf(m *module) string {
	switch {
	case m.Replace == nil:
		return m.Version
	case m.Replace.Path == m.Path:
		return m.Replace.Version
	}
	return ""
}

// isOlder reports whether a version comes before a release.
func isOlder(version, release string) bool {
	numbers := func(v string) []int {
		n := make([]int, 3)
		_, _ = fmt.Sscanf(v, "v%d.%d.%d", &n[0], &n[1], &n[2]) // the go tool has validated it
		return n
	}
	order := slices.Compare(numbers(version), numbers(release))
	isPrerelease := strings.Contains(version, "-")
	return order < 0 || order == 0 && isPrerelease
}

// cachedCopy returns a plain copy of a module of the module cache, where no overlay is allowed. The copy
// is made aside and then renamed, and never changes, so any number of commands can run at once.
func cachedCopy(dir, moduleCache string) (string, error) {
	cache := os.Getenv("GRADCHECK_CACHE")
	if cache == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("set GRADCHECK_CACHE to a directory for a copy of Gorgonia: %w", err)
		}
		cache = filepath.Join(userCache, "gradcheck")
	}
	// The go tool takes an @ in a directory's name for a version.
	name := strings.ReplaceAll(strings.TrimPrefix(dir, filepath.Clean(moduleCache)), "@", "-")
	target, err := filepath.Abs(filepath.Join(cache, name))
	if err != nil || exists(target) {
		return target, err
	}
	// The rename fails if another command was first, and its copy is as good.
	if err := copyModule(dir, target); err != nil && !exists(target) {
		return "", fmt.Errorf("cannot copy Gorgonia; set GRADCHECK_CACHE to a directory that you may write to: %w", err)
	}
	return target, nil
}

// smallFiles lists only the files that may be source. Gorgonia's module has 85 MB of weights for its examples.
type smallFiles struct{ fs.FS }

func (f smallFiles) ReadDir(name string) ([]fs.DirEntry, error) {
	const maxSize = 1 << 20
	entries, err := fs.ReadDir(f.FS, name)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		info, err := entry.Info()
		return err == nil && info.Size() > maxSize
	}), err
}

func copyModule(dir, target string) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(target), "draft-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(draft) }() // it is gone unless something failed
	if err := os.CopyFS(draft, smallFiles{os.DirFS(dir)}); err != nil {
		return err
	}
	return os.Rename(draft, target)
}
