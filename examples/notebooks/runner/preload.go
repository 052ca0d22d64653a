package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/cosmos72/gomacro/base/paths"
)

// preload imports the packages of all the notebooks at once. gomacro builds a
// plugin for each import declaration that names a new package, which is slow,
// and keeps the result for every interpreter in the process.
//
// Gorgonia and tensor cannot share a plugin, so the notebooks do without tensor.
func preload(books []*notebook) (err error) {
	// gomacro would otherwise empty a directory in GOPATH that live kernels use.
	if paths.GoSrcDir, err = os.MkdirTemp("", "notebooks"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(paths.GoSrcDir)) }()

	if err := preferModuleCache(); err != nil {
		return err
	}

	k := newKernel()
	all := &ast.GenDecl{Tok: token.IMPORT, Specs: k.imports(books)}
	var log bytes.Buffer
	k.interp.Comp.Stdout, k.interp.Comp.Stderr = &log, &log
	if err := catch(func() { k.interp.Comp.MultiImport(all) }); err != nil {
		return fmt.Errorf("%w\n%s", err, &log)
	}
	return nil
}

// imports returns the imports of all the cells.
func (k kernel) imports(books []*notebook) (specs []ast.Spec) {
	for _, book := range books {
		for _, c := range book.code() {
			// A cell that does not parse fails later, with its number.
			_ = catch(func() {
				for _, node := range k.parse(string(c.Source)) {
					if decl, ok := node.(*ast.GenDecl); ok && decl.Tok == token.IMPORT {
						specs = append(specs, decl.Specs...)
					}
				}
			})
		}
	}
	return specs
}

// preferModuleCache puts the module cache at the head of GOPROXY. gomacro runs
// "go get" even for a package on disk, and the search for it then ends in the
// cache, where a server would be asked about a module that it may not have.
func preferModuleCache() error {
	out, err := exec.Command("go", "env", "GOMODCACHE", "GOPROXY").Output()
	if err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	cache, proxies, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	local := url.URL{Scheme: "file", Path: filepath.Join(cache, "cache", "download")}
	return os.Setenv("GOPROXY", local.String()+","+proxies)
}
