package refs

import (
	"math"

	"github.com/agentmesh/agentmesh/semantic/internal/wire"
)

// Write appends the table.
func (t *Table) Write(w *wire.Writer) {
	w.Text(t.Names.text)
	w.Len(t.Names.Len())
	for id := range t.Names.Len() {
		w.Len(len(t.Names.At(NameID(id))))
	}
	w.Uint(uint32(t.Package))
	w.Uint(uint32(t.Constraint))
	w.Bool(t.Dynamic)
	w.Bool(t.Partial)
	w.Bool(t.Generated)
	w.Len(len(t.Exprs))
	for _, e := range t.Exprs {
		w.Uint(uint32(e.Op))
		w.Uint(uint32(e.Name))
		w.Uint(uint32(e.Of))
		w.Uint(uint32(e.Arg))
	}
	w.Len(len(t.Decls))
	for _, d := range t.Decls {
		w.Uint(uint32(d.Owner))
		w.Uint(uint32(d.Name))
		w.Uint(uint32(d.Type))
		w.Uint(uint32(d.On))
		w.Uint(uint32(d.Params))
		w.Uint(uint32(d.Symbol + 1))
		w.Uint(uint32(d.Kind))
		w.Uint(uint32(d.Flags))
		w.Uint(uint32(d.Branches))
	}
	w.Len(len(t.Uses))
	previous := Use{From: -1}
	for _, u := range t.Uses {
		w.Uint(uint32(u.Expr))
		w.Uint(uint32(u.From - previous.From))
		w.Int(int(u.Line) - int(previous.Line))
		w.Uint(uint32(u.Keywords))
		w.Uint(uint32(u.Kind) + uint32(u.Flags)*uint32(useKindCount))
		w.Uint(uint32(u.Args))
		previous = u
	}
	w.Len(len(t.Requires))
	for _, q := range t.Requires {
		w.Uint(uint32(q.Spec))
		w.Uint(uint32(q.Member))
		w.Uint(q.Line)
		w.Bool(q.Lazy)
	}
}

// Read reads the table of a file with so many symbols. Every index is checked,
// so that damaged bytes fail the reader and cannot make a look-up panic.
func Read(r *wire.Reader, symbols int) Table {
	t := Table{Names: readNames(r)}
	name := func() NameID { return NameID(r.Below(max(t.Names.Len(), 1))) }
	expr := func() ExprID { return ExprID(r.Below(len(t.Exprs))) }
	t.Package, t.Constraint = name(), name()
	t.Dynamic, t.Partial, t.Generated = r.Bool(), r.Bool(), r.Bool()
	t.Exprs = wire.List[Expr](r)
	for i := range t.Exprs {
		e := Expr{Op: Op(r.Below(int(opCount))), Name: name(), Of: ExprID(r.Below(max(i, 1))), Arg: ExprID(r.Uint())}
		r.Require(e.Op == OpResult || int(e.Arg) < max(i, 1))
		r.Require(i > 0 || e == Expr{})
		t.Exprs[i] = e
	}
	t.Decls = wire.List[Decl](r)
	for i := range t.Decls {
		d := Decl{Owner: name(), Name: name(), Type: expr(), On: expr(), Params: name()}
		d.Symbol = int32(r.Below(symbols+1)) - 1
		d.Kind = DeclKind(r.Below(int(declKindCount)))
		d.Flags = DeclFlags(r.Below(math.MaxUint16 + 1))
		d.Branches = uint16(r.Below(math.MaxUint16 + 1))
		if i > 0 {
			previous := t.Decls[i-1]
			r.Require(previous.Owner < d.Owner || previous.Owner == d.Owner && previous.Name <= d.Name)
		}
		t.Decls[i] = d
	}
	t.Uses = wire.List[Use](r)
	previous := Use{From: -1}
	for i := range t.Uses {
		u := Use{Expr: expr()}
		u.From = previous.From + int32(r.Below(symbols-int(previous.From)))
		u.Line = uint32(int(previous.Line) + r.Int())
		r.Require(u.Line <= math.MaxInt32)
		u.Keywords = name()
		how := r.Below(int(useKindCount) * (math.MaxUint8 + 1))
		u.Kind, u.Flags = UseKind(how%uint32(useKindCount)), UseFlags(how/uint32(useKindCount))
		u.Args = uint8(r.Below(math.MaxUint8 + 1))
		t.Uses[i], previous = u, u
	}
	t.Requires = wire.List[Require](r)
	for i := range t.Requires {
		t.Requires[i] = Require{Spec: name(), Member: name(), Line: r.Uint(), Lazy: r.Bool()}
	}
	return t
}

func readNames(r *wire.Reader) Names {
	names := Names{text: r.Text(), ends: wire.List[uint32](r)}
	var end uint32
	for i := range names.ends {
		end += r.Below(len(names.text) - int(end) + 1)
		names.ends[i] = end
	}
	r.Require(int(end) == len(names.text) && (names.Len() == 0 || names.ends[0] == 0))
	return names
}
