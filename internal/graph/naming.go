package graph

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// unspelled names the ops that Spell does not, by their type or by Info.Func, and
// those that more functions make than the one that Spell picks.
var unspelled = map[string]string{
	"repeatOp": "G.Broadcast", "sizeOp": "G.SizeOf", "dtConvOp": "G.ConvType",
	"<": "G.Lt", ">": "G.Gt", "<=": "G.Lte", ">=": "G.Gte", "==": "G.Eq", "!=": "G.Ne",
}

// qualifiedCall finds the first call of a package's function in a Go expression.
var qualifiedCall = regexp.MustCompile(`(\w+\.\w+)\(`)

// FuncName returns what the user typed to apply n's op, such as G.HadamardProd or
// ops_extra.GELU. For an op that does not say, it is the op's String.
func (n *Node) FuncName() string {
	name := OpName(n.Op)
	// A user's GoExpr may panic, and then the String will do.
	_ = failure.Catch(func() error {
		if typed, ok := unspelled[typeName(n.Op)]; ok {
			name = typed
		} else if typed, ok := unspelled[Describe(n).Func]; ok {
			name = typed
		} else if s := Spell(n, slices.Clone); typeName(n.Op) != "" && s.Func != "" {
			name = "G." + s.Func
		} else if call := qualifiedCall.FindStringSubmatch(s.String()); call != nil && !strings.HasPrefix(call[1], "G.") {
			name = call[1]
		}
		return nil
	})
	return name
}

// Mention names the node in a sentence. It is Label, with FuncName for the op.
func (n *Node) Mention() string {
	if n.Name != "" || n.Kind != Apply {
		return n.Label()
	}
	return fmt.Sprintf("%s #%d", n.FuncName(), n.id)
}

// MentionAll names some nodes in a sentence: "a", "a and b", "a, b, … and 5 more".
func (p *Program) MentionAll(nodes []int) string {
	names := make([]string, len(nodes))
	for j, i := range nodes {
		names[j] = p.Nodes[i].Mention()
	}
	return Enumerate(names)
}

// Enumerate joins names with commas and "and", and counts those beyond the first few.
func Enumerate(names []string) string {
	const most = 8
	if len(names) > most {
		names = append(names[:most:most], fmt.Sprint(len(names)-most, " more"))
	}
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}
