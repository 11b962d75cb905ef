package graph

import (
	"flag"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

var measuredModule = flag.String("module", "golang.org/x/mod", "the module, of those that this one requires, whose calls are compared with go/types")

// TestCallsAgainstGoTypes compares the graph's call edges with the type checker's.
// A call is a pair of caller and callee, both declared in the module.
func TestCallsAgainstGoTypes(t *testing.T) {
	mode := packages.NeedName | packages.NeedFiles | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo | packages.NeedModule
	positions := token.NewFileSet()
	loaded, err := packages.Load(&packages.Config{Mode: mode, Fset: positions}, *measuredModule+"/...")
	if err != nil {
		t.Fatal(err)
	}
	// The graph gets the files that the type checker saw: those of this platform, without tests.
	files := tree{}
	var root string
	var checked []*packages.Package
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 || pkg.Module == nil || pkg.Module.Path != *measuredModule {
			continue // it needs a module that this one does not
		}
		root, checked = pkg.Module.Dir+string(filepath.Separator), append(checked, pkg)
		for _, name := range pkg.GoFiles {
			content, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			files[filepath.ToSlash(strings.TrimPrefix(name, root))] = string(content)
		}
	}
	files["go.mod"] = "module " + *measuredModule
	g := files.graph()

	symbolAt := func(pos token.Pos, name string) (string, bool) {
		at := positions.PositionFor(pos, false)
		f, ok := g.File(filepath.ToSlash(strings.TrimPrefix(at.Filename, root)))
		found := ""
		for i := 0; ok && f.Facts != nil && i < len(f.Facts.Symbols); i++ {
			s := f.Facts.Symbols[i]
			if name == "" && s.Start <= at.Offset && at.Offset < s.End || s.Name == name && s.Line <= at.Line && at.Line <= s.EndLine {
				found = f.Path + ":" + s.QualifiedName
			}
		}
		return found, found != ""
	}
	static := map[string]bool{} // every true call, and whether it is not through an interface
	for _, pkg := range checked {
		for _, source := range pkg.Syntax {
			for n := range ast.Preorder(source) {
				call, ok := n.(*ast.CallExpr)
				if !ok {
					continue
				}
				if callee, ok := typeutil.Callee(pkg.TypesInfo, call).(*types.Func); ok {
					from, known := symbolAt(call.Lparen, "")
					if to, ours := symbolAt(callee.Origin().Pos(), callee.Name()); known && ours {
						static[from+" "+to] = typeutil.StaticCallee(pkg.TypesInfo, call) != nil
					}
				}
			}
		}
	}

	certain := map[string]bool{} // every call edge of the graph
	for _, s := range g.symbols() {
		for _, e := range g.Outgoing(s) {
			if pair := label(e.From) + " " + label(e.To); e.Kind.IsCall() && e.To.Kind == syntax.Function {
				certain[pair] = certain[pair] || e.Certain
			}
		}
	}
	var precision, certainPrecision, recall, certainRecall, interfaceRecall ratio
	for pair, sure := range certain {
		_, right := static[pair]
		if precision.add(right); sure {
			certainPrecision.add(right)
		}
		if !right && sure {
			t.Log("wrong:", pair)
		}
	}
	for pair, isStatic := range static {
		sure, found := certain[pair]
		if !isStatic {
			interfaceRecall.add(found)
			continue
		}
		recall.add(found)
		if certainRecall.add(sure); !sure {
			t.Log("missed or uncertain:", pair)
		}
	}
	t.Logf("%s, %d files: precision %v (certain edges %v), recall of static calls %v (by certain edges %v), of calls through interfaces %v",
		*measuredModule, len(files)-1, precision, certainPrecision, recall, certainRecall, interfaceRecall)
	if recall.of < 100 || precision.percent() < 95 || recall.percent() < 90 {
		t.Error("want at least 100 static calls, 95% precision and 90% recall")
	}
}

type ratio struct{ hits, of int }

func (r *ratio) add(hit bool) {
	if r.of++; hit {
		r.hits++
	}
}

func (r ratio) percent() float64 { return 100 * float64(r.hits) / float64(max(r.of, 1)) }
func (r ratio) String() string   { return fmt.Sprintf("%.1f%% of %d", r.percent(), r.of) }
