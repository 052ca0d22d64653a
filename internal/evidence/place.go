package evidence

import (
	"strings"

	"github.com/gradcheck/gradcheck/internal/callsite"
)

// Place says where a node is, in the user's source and in their graph. Any part may be unknown.
type Place struct {
	// Site is the call that made the node. Only the gradcheck command knows it.
	Site callsite.Site
	// Defined is the user's call of ops_extra.NewOp, if that made the node's op.
	Defined callsite.Frame
	// After names the nearest node with a name that this one reads, directly or through others.
	After string
	// Before names the nearest node with a name that reads this one, or that an op after it reads.
	Before string
}

// Position returns "file.go:42": the line that made the node, or else the line that made its op. It
// is empty if neither is known.
func (p Place) Position() string {
	if p.Site.Call.File != "" {
		return p.Site.Call.String()
	}
	return p.Defined.String()
}

// Neighbours returns "after w60, before logits", or the part of that which is known.
func (p Place) Neighbours() string {
	var parts []string
	if p.After != "" {
		parts = append(parts, "after "+p.After)
	}
	if p.Before != "" {
		parts = append(parts, "before "+p.Before)
	}
	return strings.Join(parts, ", ")
}

// String returns "at file.go:42, after w60, before logits", or the part of that which is known.
func (p Place) String() string {
	var parts []string
	switch {
	case p.Site.Call.File != "":
		parts = append(parts, "at "+p.Position())
	case p.Defined.File != "":
		parts = append(parts, "defined at "+p.Position())
	}
	if neighbours := p.Neighbours(); neighbours != "" {
		parts = append(parts, neighbours)
	}
	return strings.Join(parts, ", ")
}
