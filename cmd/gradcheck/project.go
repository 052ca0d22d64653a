package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// This file asks the go tool how it would build the user's packages by itself.

const (
	gorgoniaPath  = "gorgonia.org/gorgonia"
	gradcheckPath = "github.com/gradcheck/gradcheck"
)

// goEnv, module and listedPackage are parts of what go env and go list print.
type (
	goEnv struct{ GOMOD, GOWORK, GOMODCACHE, GOFLAGS string }

	module struct {
		Path, Version string
		Dir           string // empty if the module is vendored
		GoVersion     string
		Main          bool
		Replace       *module
	}

	listedPackage struct {
		ImportPath, Name, Dir string
		Module                *module
		DepOnly               bool
		Deps                  []string
		GoFiles, CgoFiles     []string
	}
)

// project is the user's build, as it is without the command.
type project struct {
	env      goEnv
	mains    []module          // their module, or those of their workspace
	used     map[string]module // the modules that supply a package, by path
	gorgonia *listedPackage    // nil if nothing imports it
	hosts    []listedPackage   // the packages that get the hooks
}

func readProject(req *request) (*project, error) {
	envs, err := goJSON[goEnv](exec.Command("go", "env", "-json", "GOMOD", "GOWORK", "GOMODCACHE", "GOFLAGS"))
	if err != nil {
		return nil, err
	}
	p := &project{env: envs[0], used: map[string]module{}}
	if !p.inWorkspace() && (p.env.GOMOD == "" || p.env.GOMOD == os.DevNull) {
		return nil, errors.New("this directory is in no Go module; run gradcheck in the program's module, or make one with go mod init")
	}

	flags := slices.Concat(p.modFlag(req), req.selectingFlags())
	p.mains, err = goJSON[module](exec.Command("go", slices.Concat([]string{"list", "-m", "-json"}, flags)...))
	if err != nil {
		return nil, err
	}
	list := []string{"list", "-e", "-deps", "-json=ImportPath,Name,Dir,Module,DepOnly,Deps,GoFiles,CgoFiles"}
	if req.verb == verbTest {
		list = append(list, "-test")
	}
	packages, err := goJSON[listedPackage](exec.Command("go", slices.Concat(list, flags, req.packages)...))
	if err != nil {
		return nil, err
	}
	for _, pkg := range packages {
		if pkg.Module == nil {
			continue
		}
		p.used[pkg.Module.Path] = *pkg.Module
		if pkg.ImportPath == gorgoniaPath && pkg.Dir != "" {
			p.gorgonia = &pkg
		}
	}
	return p, p.chooseHosts(req, packages)
}

// modFlag returns the user's -mod, except that it never lets the go tool edit go.mod.
func (p *project) modFlag(req *request) []string {
	mod := req.mod
	if mod == "" {
		mod, _ = lastValue(strings.Fields(p.env.GOFLAGS), "mod")
	}
	switch mod {
	case "":
		return nil
	case "mod":
		return []string{"-mod=readonly"}
	}
	return []string{"-mod=" + mod}
}

// lastValue returns the value that a list of flags gives to one of them.
func lastValue(flags []string, wanted string) (value string, found bool) {
	for _, word := range slices.Backward(flags) {
		if name, value, _ := splitFlag(word); isFlag(word) && name == wanted {
			return value, true
		}
	}
	return "", false
}

// chooseHosts finds the named packages whose program or test binary has Gorgonia in it.
func (p *project) chooseHosts(req *request, packages []listedPackage) error {
	linksGorgonia := map[string]bool{}
	var named []listedPackage
	for _, pkg := range packages {
		linksGorgonia[pkg.ImportPath] = slices.Contains(pkg.Deps, gorgoniaPath)
		if !pkg.DepOnly {
			named = append(named, pkg)
		}
	}
	if req.verb == verbRun && len(named) > 1 {
		return fmt.Errorf("%s is %d packages; name the one to run", req.packages[0], len(named))
	}
	for _, pkg := range named {
		switch {
		case req.verb == verbTest:
			if linksGorgonia[pkg.ImportPath+".test"] {
				p.hosts = append(p.hosts, pkg)
			}
		case pkg.Name == "main":
			if linksGorgonia[pkg.ImportPath] {
				p.hosts = append(p.hosts, pkg)
			}
		case pkg.Name != "" && len(named) == 1:
			return fmt.Errorf("%s is not a main package; name a program, or use gradcheck test", pkg.ImportPath)
		}
	}
	return nil
}

func (p *project) inWorkspace() bool { return p.env.GOWORK != "" && p.env.GOWORK != "off" }

// rootFile returns the user's go.work, or else their go.mod.
func (p *project) rootFile() string {
	if p.inWorkspace() {
		return p.env.GOWORK
	}
	return p.env.GOMOD
}

func (p *project) isMain(path string) bool {
	return slices.ContainsFunc(p.mains, func(m module) bool { return m.Path == path })
}

func (p *project) vendorDir() string { return filepath.Join(filepath.Dir(p.rootFile()), "vendor") }

func (p *project) isVendored() bool { return isInside(p.gorgonia.Dir, p.vendorDir()) }

func isInside(path, directory string) bool {
	relative, err := filepath.Rel(directory, path)
	return err == nil && filepath.IsLocal(relative)
}

// goJSON runs the go tool, and decodes each value that it prints.
func goJSON[T any](cmd *exec.Cmd) ([]T, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		// go mod download puts its error in the JSON.
		details := cmp.Or(strings.TrimSpace(stderr.String()), strings.TrimSpace(string(output)))
		return nil, fmt.Errorf("go %s: %w\n%s", cmd.Args[1], err, details)
	}
	var all []T
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var value T
		if err := decoder.Decode(&value); err != nil {
			return nil, fmt.Errorf("reading the output of go %s: %w", cmd.Args[1], err)
		}
		all = append(all, value)
	}
	return all, nil
}
