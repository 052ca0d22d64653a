// Package journal is what the gradcheck command and the hooks in the user's program have in common: the
// settings that go one way, and the findings that come back.
//
// The hooks append a line of JSON to a file for each event. So the command can sum up a run however the
// program ends, and can join the runs of several test binaries.
package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// Settings are the command's flags, and what the hooks need to know of the build.
type Settings struct {
	Repair, Clipped, Summed bool
	Steps, Every            int // 0 if not given
	Ignore                  []string
	Report                  string

	Journal   string   // the file for the events; empty in a program that runs without the command
	Modules   []string // the paths of the user's modules
	UnderTest bool     // the command prints the findings
	GoWork    string   // the user's own GOWORK
}

// Event is a finding, or else a check that was made.
type Event struct {
	Finding   *Finding `json:",omitempty"`
	Undecided bool     `json:",omitempty"` // the check was inconclusive
}

// Append adds an event to a journal. It makes one write, so several processes may share the file.
func Append(path string, event Event) error {
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}

// Reader reads a journal while it grows.
type Reader struct {
	Path    string  // of the journal, which need not exist yet
	Summary Summary // of all that has been read

	offset int
}

// PrintNews reads the events that are new since the last call, and prints the findings that are.
func (r *Reader) PrintNews(w io.Writer) error {
	content, err := os.ReadFile(r.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading the findings: %w", err)
	}
	for {
		line, _, isWhole := bytes.Cut(content[r.offset:], []byte("\n"))
		if !isWhole {
			return nil
		}
		var event Event
		if err := json.Unmarshal(line, &event); err != nil {
			return fmt.Errorf("reading the findings: %w", err)
		}
		if r.Summary.Add(event) && event.Finding != nil {
			event.Finding.Print(w)
		}
		r.offset += len(line) + len("\n")
	}
}

// followInterval is how long a finding may wait to be printed.
const followInterval = 100 * time.Millisecond

// Follow prints each new finding, until stop is called and all have been printed.
func (r *Reader) Follow(w io.Writer) (stop func() error) {
	stopping := make(chan struct{})
	stopped := make(chan error)
	go func() {
		for {
			select {
			case <-time.After(followInterval):
				_ = r.PrintNews(w) // the same error comes again at the end
			case <-stopping:
				stopped <- r.PrintNews(w)
				return
			}
		}
	}()
	return func() error {
		close(stopping)
		return <-stopped
	}
}
