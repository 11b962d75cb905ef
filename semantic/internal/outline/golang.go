package outline

import (
	"bytes"
	"errors"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"path"
	"slices"
	"strings"
)

// readGo outlines Go with go/parser, which is the authority for the language
// and several times faster than its tree-sitter grammar.
func readGo(o *Outline, trees Trees) bool {
	mode := parser.SkipObjectResolution
	if trees.Go != nil { // the outline finds comments by itself
		mode |= parser.ParseComments
	}
	file, err := parseGo(o.Source, mode, trees.keepBodies)
	var problems scanner.ErrorList
	if errors.As(err, &problems) {
		// The line comes from the offset, which a //line comment does not change.
		o.fail(LineAt(o.Source, min(problems[0].Pos.Offset, max(len(o.Source)-1, 0))), problems[0].Msg)
		o.Errors = len(problems)
		o.Root.Broken = true
	}
	o.describeGo(file)
	if trees.Go != nil && file.FileStart.IsValid() && (err == nil || !o.mendGo(mode, trees.Go)) {
		trees.Go(o, file)
	}
	return true
}

// mendGo passes on the reading of a text without the parts that do not parse, if it finds them.
func (o *Outline) mendGo(mode parser.Mode, pass func(*Outline, GoFile)) bool {
	// A quote that is left open must not take the lines after it.
	literals := slices.DeleteFunc(slices.Clone(o.Literals()), func(s Span) bool {
		return (o.Source[s.Start] == '"' || o.Source[s.Start] == '\'') && newlines(o.Source[s.Start:s.End]) > 0
	})
	parts, _ := findUnread(o.Language, o.Source, literals, func(text []byte) verdict {
		if _, err := parser.ParseFile(token.NewFileSet(), "", text, parser.SkipObjectResolution); err != nil {
			return fails
		}
		return parses
	})
	unread := parts.spans(fails)
	parsed, err := parser.ParseFile(token.NewFileSet(), "", blanked(o.Source, unread), mode)
	if err != nil {
		return false
	}
	file := GoFile{File: parsed}
	o.mended = o.anotherReading()
	o.mended.Unread = unread
	o.mended.describeGo(file)
	pass(o.mended, file)
	return true
}

func (o *Outline) describeGo(file GoFile) {
	r := goReader{Outline: o, origin: file.FileStart}
	var parts []part
	if file.Package.IsValid() {
		parts = append(parts, r.part(file.Package, file.Name.End(), &Node{Role: Preamble, Key: "package"}))
	}
	for _, decl := range file.Decls {
		p := r.part(decl.Pos(), decl.End(), r.declaration(decl))
		// After an error, declarations can overlap.
		if len(parts) == 0 || p.Start >= parts[len(parts)-1].End {
			parts = append(parts, p)
		}
	}
	o.setRoot(parts)
	o.qualify()
	o.findLiteralsWith(goLiterals)
}

type goReader struct {
	*Outline
	origin token.Pos
}

// offset stays inside the text, though a position after a syntax error need not.
func (r goReader) offset(pos token.Pos) int { return min(max(int(pos-r.origin), 0), len(r.Source)) }

func (r goReader) part(start, end token.Pos, node *Node) part {
	return codePart(r.offset(start), r.offset(end), node)
}

func (r goReader) declaration(decl ast.Decl) *Node {
	switch d := decl.(type) {
	case *ast.FuncDecl:
		node := r.definition(kindFunction, d.Name)
		if d.Recv != nil && len(d.Recv.List) > 0 {
			if receiver := typeName(d.Recv.List[0].Type); receiver != nil {
				node.Owner = receiver.Name
				node.Key = node.Owner + "." + node.Name
			}
		} else if node.Name == "init" {
			node.Repeatable = true
		}
		return node
	case *ast.GenDecl:
		return r.general(d)
	}
	return nil
}

func (r goReader) definition(kind string, names ...*ast.Ident) *Node {
	name := names[0].Name
	node := &Node{Role: Definition, Kind: kind, Key: name, Name: name, NameAt: r.offset(names[0].Pos()), Repeatable: name == "_"}
	for _, other := range names[1:] {
		if other.Name != "_" {
			node.Also = append(node.Also, other.Name)
		}
	}
	return node
}

func (r goReader) general(d *ast.GenDecl) *Node {
	parts := make([]part, len(d.Specs))
	for i, spec := range d.Specs {
		parts[i] = r.part(spec.Pos(), spec.End(), r.spec(d.Tok, spec))
	}
	// Where one constant counts or repeats, any other can change its value.
	if slices.ContainsFunc(parts, func(p part) bool { return p.node != nil && p.node.Ordered }) {
		for _, p := range parts {
			if p.node != nil {
				p.node.Ordered = true
			}
		}
	}
	if d.Tok != token.IMPORT && !d.Lparen.IsValid() && len(parts) == 1 {
		return parts[0].node
	}
	group := &Node{Role: Group, Key: d.Tok.String() + " (", Name: d.Tok.String(), Repeatable: true}
	if d.Lparen.IsValid() && d.Rparen.IsValid() {
		group.Members = r.bracketed(r.offset(d.Lparen), r.offset(d.Rparen), parts, false)
	} else if len(parts) == 1 {
		if group.Members = r.unbracketed(parts[0].Start, parts[0].End, parts); group.Members != nil {
			group.Members.Single = true
		}
	}
	if d.Tok == token.IMPORT {
		group.Role, group.Repeatable = Import, false
		if group.Members != nil {
			group.Members.Extensible = true
		}
		// The comment above import "C" is code, so that import never joins another.
		if len(parts) == 1 && parts[0].node != nil && parts[0].node.Name == "C" {
			group.Key, group.Members = `import "C"`, nil
		}
	}
	return group
}

func (r goReader) spec(keyword token.Token, spec ast.Spec) *Node {
	switch s := spec.(type) {
	case *ast.ImportSpec:
		target := strings.Trim(s.Path.Value, "\"`")
		node := &Node{Role: Import, Key: target, Name: target, Binds: goPackageName(target)}
		if s.Name != nil {
			node.Key, node.Binds = s.Name.Name+" "+target, strings.Trim(s.Name.Name, "_.")
		}
		return node
	case *ast.ValueSpec:
		if len(s.Names) == 0 {
			return nil
		}
		if keyword == token.VAR {
			return r.definition(kindVariable, s.Names...)
		}
		node := r.definition(kindConst, s.Names...)
		text := r.Source[r.offset(s.Pos()):max(r.offset(s.Pos()), r.offset(s.End()))]
		node.Ordered = len(s.Values) == 0 || bytes.Contains(text, []byte("iota"))
		return node
	case *ast.TypeSpec:
		node := r.definition(kindType, s.Name)
		switch t := s.Type.(type) {
		case *ast.StructType:
			node.Kind, node.Members = kindStruct, r.fields(t.Fields, kindField)
		case *ast.InterfaceType:
			node.Kind, node.Members = kindInterface, r.fields(t.Methods, kindFunction)
		}
		return node
	}
	return nil
}

// goPackageName is the name that an import path conventionally binds.
func goPackageName(target string) string {
	dir, name := path.Split(target)
	if len(name) > 1 && name[0] == 'v' && strings.Trim(name[1:], "0123456789") == "" {
		name = path.Base(dir)
	}
	if strings.ContainsAny(name, ".-") {
		return ""
	}
	return name
}

func (r goReader) fields(fields *ast.FieldList, kind string) *List {
	if fields == nil || !fields.Opening.IsValid() || !fields.Closing.IsValid() {
		return nil
	}
	parts := make([]part, len(fields.List))
	for i, field := range fields.List {
		node := &Node{Role: Item}
		if len(field.Names) > 0 {
			node = r.definition(kind, field.Names...)
		} else if embedded := typeName(field.Type); embedded != nil && kind == kindField {
			node = r.definition(kind, embedded)
		}
		if field.Tag != nil {
			node.Value = strings.Trim(field.Tag.Value, "`")
		}
		parts[i] = r.part(field.Pos(), field.End(), node)
	}
	return r.bracketed(r.offset(fields.Opening), r.offset(fields.Closing), parts, false)
}

// typeName finds T in *T, T[K], (T) and pkg.T.
func typeName(expr ast.Expr) *ast.Ident {
	for {
		switch e := expr.(type) {
		case *ast.Ident:
			return e
		case *ast.SelectorExpr:
			return e.Sel
		case *ast.StarExpr:
			expr = e.X
		case *ast.ParenExpr:
			expr = e.X
		case *ast.IndexExpr:
			expr = e.X
		case *ast.IndexListExpr:
			expr = e.X
		default:
			return nil
		}
	}
}

func goLiterals(src []byte) []Span { return scanLiterals(src, &Language{LineComment: "//"}, "\"'`") }

// scanLiterals finds the comments and strings of a format whose quotes need no context.
func scanLiterals(src []byte, language *Language, quotes string) []Span {
	var spans []Span
	for at := 0; at < len(src); {
		end := language.commentEnd(src, at)
		if strings.IndexByte(quotes, src[at]) >= 0 {
			end = StringEnd(src, at, src[at] != '`')
		}
		if end > at {
			spans = append(spans, Span{at, end})
		}
		at = max(end, at+1)
	}
	return spans
}

// StringEnd is the offset after the quote that closes the one at an offset.
func StringEnd(src []byte, at int, escapes bool) int {
	for i := at + 1; i < len(src); i++ {
		if src[i] == src[at] {
			return i + 1
		}
		if escapes && src[i] == '\\' {
			i++
		}
	}
	return len(src)
}
