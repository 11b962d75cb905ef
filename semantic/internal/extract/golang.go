package extract

import (
	"go/ast"
	"go/build/constraint"
	"go/token"
	"regexp"
	"strconv"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

type goReader struct {
	*collector
	origin       token.Pos // the position of the text's first byte
	parsedBefore map[*ast.BlockStmt]*ast.BlockStmt
}

// Go reads a Go file that was parsed with its comments, and may be partial after a syntax error.
// bodies replaces some functions' bodies by ones that were parsed at another position.
func Go(file *ast.File, bodies map[*ast.BlockStmt]*ast.BlockStmt, text File) (table refs.Table) {
	defer survive(&table)
	g := goReader{newCollector(text), file.FileStart, bodies}
	if file.Name != nil {
		g.Package = g.Intern(file.Name.Name)
	}
	g.Generated = ast.IsGenerated(file)
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if comment.Pos() < file.Package && constraint.IsGoBuild(comment.Text) {
				g.Constraint = g.Intern(strings.TrimSpace(strings.TrimPrefix(comment.Text, "//go:build")))
			}
		}
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			g.funcDecl(decl)
		case *ast.GenDecl:
			g.genDecl(decl)
		default:
			g.Partial = true
		}
	}
	return g.finish()
}

func (g goReader) offset(pos token.Pos) int { return min(max(int(pos-g.origin), 0), len(g.src)) }
func (g goReader) at(n ast.Node) int        { return g.offset(n.Pos()) }

func (g goReader) text(n ast.Node) string {
	start, end := g.at(n), g.offset(n.End())
	return string(g.src[start:max(start, end)])
}

func (g goReader) genDecl(decl *ast.GenDecl) {
	var repeated refs.ExprID // the type of a constant that repeats the line before it
	for _, spec := range decl.Specs {
		switch spec := spec.(type) {
		case *ast.ImportSpec:
			g.importSpec(spec)
		case *ast.TypeSpec:
			g.typeSpec(spec)
		case *ast.ValueSpec:
			types := g.assigned(len(spec.Names), spec.Values)
			for i, name := range spec.Names {
				if spec.Type != nil {
					types[i] = g.typ(spec.Type)
				} else if len(spec.Values) == 0 {
					types[i] = repeated
				}
				repeated = types[i]
				if g.bodies > 0 {
					g.bind(name.Name, g.value(types[i]))
				} else if name.Name != "_" {
					g.declare(name.Name, g.at(name), refs.Decl{Kind: refs.Value, Type: types[i]})
				}
			}
		}
	}
}

var goVersionSuffix = regexp.MustCompile(`[/.]v[0-9]+$`)

// goPackageName guesses the name of an imported package. The graph puts a
// wrong guess right when the package is in the codebase.
func goPackageName(path string) string {
	name := goVersionSuffix.ReplaceAllString(path, "")
	name = name[strings.LastIndexByte(name, '/')+1:]
	name = strings.TrimSuffix(strings.TrimSuffix(name, ".go"), "-go")
	return name[strings.LastIndexByte(name, '-')+1:]
}

func (g goReader) importSpec(spec *ast.ImportSpec) {
	path, err := strconv.Unquote(spec.Path.Value)
	if err != nil || path == "" {
		return
	}
	g.require(path, "", g.at(spec), false)
	name := goPackageName(path)
	if spec.Name != nil {
		name = spec.Name.Name
	}
	module := g.use(refs.Import, g.module(path), g.at(spec))
	switch name {
	case "_", "":
	case ".":
		g.declare("", 0, refs.Decl{Kind: refs.Wildcard, Type: module, Flags: refs.Imported})
	default:
		g.declare(name, 0, refs.Decl{Kind: refs.Alias, Type: module, Flags: refs.Imported})
	}
}

func (g goReader) typeSpec(spec *ast.TypeSpec) {
	name := spec.Name.Name
	if g.bodies > 0 {
		g.bind(name, 0)
		if t := g.typ(spec.Type); spec.Assign.IsValid() {
			g.bind(name, t)
		}
		return
	}
	defer g.closeScope(g.openScope())
	g.typeParams(spec.TypeParams)
	d := refs.Decl{Kind: refs.Type}
	switch t := spec.Type.(type) {
	case *ast.StructType:
		g.fields(name, t.Fields, false)
	case *ast.InterfaceType:
		d.Kind = refs.Interface
		g.fields(name, t.Methods, true)
	default:
		if d.Type = g.typ(t); d.Type == 0 {
			d.Type = g.external()
		}
		if spec.Assign.IsValid() {
			d.Kind = refs.Alias
		}
	}
	g.declare(name, g.at(spec.Name), d)
}

// declareIn declares a field or a method. Go looks no name up inside a type,
// so the type is the owner for the declaration alone.
func (g goReader) declareIn(owner, name string, offset int, d refs.Decl) {
	g.inside(owner, func() { g.declare(name, offset, d) })
}

func (g goReader) fields(owner string, fields *ast.FieldList, methods bool) {
	for _, field := range fields.List {
		if len(field.Names) == 0 {
			embedded := g.expr(field.Type, refs.Inherit)
			g.declareIn(owner, "", 0, refs.Decl{Kind: refs.Base, Type: embedded})
			if name := g.Text(g.Exprs[embedded].Name); name != "" && !methods {
				g.declareIn(owner, name, g.at(field.Type), refs.Decl{Kind: refs.Value, Type: embedded})
			}
			continue
		}
		d := refs.Decl{Kind: refs.Value}
		if signature, ok := field.Type.(*ast.FuncType); ok && methods {
			d = refs.Decl{Kind: refs.Func, Flags: refs.Abstract, Type: g.funcType(signature), Params: g.signature(signature)}
		} else {
			d.Type = g.typ(field.Type)
		}
		for _, name := range field.Names {
			g.declareIn(owner, name.Name, g.at(name), d)
		}
	}
}

func (g goReader) typeParams(params *ast.FieldList) {
	if params == nil {
		return
	}
	for _, field := range params.List {
		for _, name := range field.Names {
			g.bind(name.Name, 0)
		}
	}
	// A value of a type parameter has the methods of its constraint.
	for _, field := range params.List {
		bound := g.value(g.typ(field.Type))
		if text := g.text(field.Type); text == "any" || text == "comparable" {
			bound = 0
		}
		for _, name := range field.Names {
			g.bind(name.Name, bound)
		}
	}
}

func (g goReader) funcDecl(decl *ast.FuncDecl) {
	defer g.closeScope(g.openScope())
	owner := ""
	if decl.Recv != nil && len(decl.Recv.List) > 0 {
		if owner = g.receiver(decl.Recv.List[0].Type); owner == "" {
			return
		}
	}
	g.typeParams(decl.Type.TypeParams)
	d := refs.Decl{Kind: refs.Func, Params: g.signature(decl.Type)}
	d.Type, d.Branches = g.function(decl.Recv, decl.Type, decl.Body)
	if decl.Body == nil || hasGoDirective(decl.Doc) {
		d.Flags |= refs.Annotated
	}
	if owner == "" {
		g.declare(decl.Name.Name, g.at(decl.Name), d)
	} else {
		g.declareIn(owner, decl.Name.Name, g.at(decl.Name), d)
	}
}

func hasGoDirective(doc *ast.CommentGroup) bool {
	if doc == nil {
		return false
	}
	for _, comment := range doc.List {
		if strings.HasPrefix(comment.Text, "//go:") || strings.HasPrefix(comment.Text, "//export ") {
			return true
		}
	}
	return false
}

// receiver returns the name of a receiver's type, and binds its type parameters.
func (g goReader) receiver(t ast.Expr) string {
	for {
		var params []ast.Expr
		switch n := ast.Unparen(t).(type) {
		case *ast.Ident:
			return n.Name
		case *ast.StarExpr:
			t = n.X
		case *ast.IndexExpr:
			t, params = n.X, []ast.Expr{n.Index}
		case *ast.IndexListExpr:
			t, params = n.X, n.Indices
		default:
			return ""
		}
		for _, param := range params {
			if name, ok := param.(*ast.Ident); ok {
				g.bind(name.Name, 0)
			}
		}
	}
}

// function reads a function's signature and body, and returns its result.
func (g goReader) function(receiver *ast.FieldList, signature *ast.FuncType, body *ast.BlockStmt) (refs.ExprID, uint16) {
	defer g.closeScope(g.openScope())
	result := g.funcType(signature)
	// All types are read first: a parameter may be named like a package or a type.
	var names []string
	var types []refs.ExprID
	for _, list := range []*ast.FieldList{receiver, signature.Params, signature.Results} {
		for _, field := range fieldsOf(list) {
			t := g.value(g.typ(field.Type))
			for _, name := range field.Names {
				names, types = append(names, name.Name), append(types, t)
			}
		}
	}
	for i, name := range names {
		g.bind(name, types[i])
	}
	if body == nil {
		return result, 0
	}
	if earlier := g.parsedBefore[body]; earlier != nil {
		g.origin, body = earlier.Lbrace-token.Pos(g.at(body)), earlier
	}
	return result, g.body(func() { g.block(body.List) })
}

func fieldsOf(list *ast.FieldList) []*ast.Field {
	if list == nil {
		return nil
	}
	return list.List
}

// funcType records the types in a signature, and returns its result.
func (g goReader) funcType(signature *ast.FuncType) refs.ExprID {
	for _, field := range fieldsOf(signature.Params) {
		g.typ(field.Type)
	}
	var results []refs.ExprID
	for _, field := range fieldsOf(signature.Results) {
		t := g.typ(field.Type)
		for range max(1, len(field.Names)) {
			results = append(results, t)
		}
	}
	return g.Tuple(results)
}

func (g goReader) signature(t *ast.FuncType) refs.NameID {
	var s refs.Signature
	for _, field := range fieldsOf(t.Params) {
		param := refs.Param{Mode: refs.Required, Type: g.text(field.Type)}
		if rest, ok := strings.CutPrefix(param.Type, "..."); ok {
			param = refs.Param{Mode: refs.Variadic, Type: rest}
		}
		for range max(1, len(field.Names)) {
			s.Params = append(s.Params, param)
		}
	}
	for _, field := range fieldsOf(t.Results) {
		for range max(1, len(field.Names)) {
			s.Results = append(s.Results, g.text(field.Type))
		}
	}
	return g.Intern(s.String())
}
