package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestWhichVersionsAreOlder(t *testing.T) {
	for version, want := range map[string]bool{
		"v0.9.9":                                true,
		"v0.9.17":                               true,
		"v0.9.18-0.20220101000000-0123456789ab": true,
		"v0.9.18":                               false,
		"v0.9.19-0.20240101000000-0123456789ab": false,
		"v0.10.0":                               false,
	} {
		if got := isOlder(version, "v0.9.18"); got != want {
			t.Errorf("isOlder(%s) is %v", version, got)
		}
	}
}

func TestCommandsThatFillTheCacheAtOnceEachGetAWholeCopy(t *testing.T) {
	const files, commands = 50, 8
	cache := t.TempDir()
	t.Setenv("GRADCHECK_CACHE", cache)
	moduleCache := t.TempDir()
	module := filepath.Join(moduleCache, "m@v1.0.0")
	for k := range files {
		must(t, writeFile(filepath.Join(module, fmt.Sprint(k, ".go")), []byte("package m")))
	}

	var all sync.WaitGroup
	for range commands {
		all.Add(1)
		go func() {
			defer all.Done()
			dir, err := cachedCopy(module, moduleCache)
			if entries, _ := os.ReadDir(dir); err != nil || len(entries) != files {
				t.Errorf("the copy has %d files, want %d; the error is %v", len(entries), files, err)
			}
		}()
	}
	all.Wait()
	if entries, _ := os.ReadDir(cache); len(entries) != 1 {
		t.Errorf("the cache holds %v, want one copy", entries)
	}
}
