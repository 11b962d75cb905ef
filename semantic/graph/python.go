package graph

import (
	"path"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

type pythonRules struct{}

func (pythonRules) locate(g *Graph, from *file, spec string) module {
	dotted := strings.TrimLeft(spec, ".")
	relative := strings.ReplaceAll(dotted, ".", "/")
	if dots := len(spec) - len(dotted); dots > 0 {
		return g.pythonModule(path.Join(from.dir, strings.Repeat("../", dots-1), relative))
	}
	top, _, _ := strings.Cut(dotted, ".")
	// Each folder above the file that is not itself a package may be on the search path.
	var namespace module
	for dir := range upwards(from.dir) {
		if dir != "." && g.isPythonPackage(dir) {
			continue
		}
		for _, root := range []string{dir, path.Join(dir, "src"), path.Join(dir, "lib")} {
			first := g.pythonModule(path.Join(root, top))
			if first.state != inModule {
				continue
			}
			if m := g.pythonModule(path.Join(root, relative)); g.file(first.path) != nil {
				return m
			} else if m.state == inModule && namespace.state == unknown {
				namespace = m
			}
		}
	}
	switch {
	case pythonStandard[top]:
		return module{state: external}
	case namespace.state == inModule:
		// A folder with no __init__.py yields to an installed package of its name.
		namespace.uncertain = g.file(namespace.path) == nil && g.dependencyFor(from, top) != nil
		return namespace
	}
	// Elsewhere in the tree: another project of a monorepo, or a folder that a script adds to the path.
	var found []string
	g.note(stemProbe, top)
	for f := range g.lookup(stemKey(python, top)) {
		root := f.dir
		if strings.HasPrefix(path.Base(f.Path), "__init__.") {
			root = path.Dir(root)
		}
		if f.family == python && moduleStem(f.Path) == top && !g.isPythonPackage(root) {
			found = append(found, root)
		}
	}
	if len(found) > 0 {
		m := g.pythonModule(path.Join(found[0], relative))
		m.uncertain = len(found) > 1 || !g.isPythonPackage(path.Join(found[0], top))
		return m
	}
	if g.dependencyFor(from, top) != nil {
		return module{state: external}
	}
	return module{state: missing}
}

func (g *Graph) isPythonPackage(dir string) bool { return g.file(path.Join(dir, "__init__.py")) != nil }

// pythonModule finds the module at a path that has no extension.
func (g *Graph) pythonModule(at string) module {
	init := path.Join(at, "__init__.py")
	if f := g.firstFile(init, at+".py", init+"i", at+".pyi", at+".pyx"); f != nil {
		return moduleAt(f)
	}
	if g.hasPythonUnder(at) {
		return module{state: inModule, path: init}
	}
	return module{state: missing}
}

func (g *Graph) hasPythonUnder(dir string) bool {
	g.note(pathProbe, dir)
	for f := range g.under(dir) {
		if f.family == python {
			return true
		}
	}
	return false
}

func (pythonRules) name(r *resolver, from *file, scope, name string, w want) value {
	if own := from.named(scope, name); len(own) > 0 {
		return r.choose(own, w)
	}
	v := r.scopeMember(from, "", name, w)
	if v.state != missing || len(from.named("", name)) > 0 {
		return v
	}
	if pythonBuiltins[name] || strings.HasPrefix(name, "__") {
		return value{state: external}
	}
	if scope == refs.FixtureScope {
		for dir := range upwards(from.dir) {
			if conftest := r.file(path.Join(dir, "conftest.py")); conftest != nil && len(conftest.named("", name)) > 0 {
				return r.choose(conftest.named("", name), w)
			}
		}
	}
	return v
}

func (pythonRules) export(r *resolver, _ *file, m module, name string, w want) value {
	v := value{state: missing}
	if f := r.file(m.path); f != nil {
		v = r.scopeMember(f, "", name, w)
		if v.state == missing && (len(f.named("", "__getattr__")) > 0 || strings.HasPrefix(name, "__")) {
			v.state = external
		}
	}
	if !v.found() && strings.HasPrefix(path.Base(m.path), "__init__.") {
		if inner := r.pythonModule(path.Join(path.Dir(m.path), name)); inner.state == inModule {
			return moduleValue(inner)
		}
	}
	return v
}

var pythonBuiltins = setOf(`abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable chr classmethod compile complex
	delattr dict dir divmod enumerate eval exec exit filter float format frozenset getattr globals hasattr hash help hex id input int
	isinstance issubclass iter len list locals map max memoryview min next object oct open ord pow print property quit range repr
	reversed round set setattr slice sorted staticmethod str sum super tuple type vars zip Ellipsis NotImplemented
	ArithmeticError AssertionError AttributeError BaseException BaseExceptionGroup BlockingIOError BrokenPipeError BufferError
	ChildProcessError ConnectionAbortedError ConnectionError ConnectionRefusedError ConnectionResetError DeprecationWarning EOFError
	EnvironmentError Exception ExceptionGroup FileExistsError FileNotFoundError FloatingPointError FutureWarning GeneratorExit IOError
	ImportError ImportWarning IndentationError IndexError InterruptedError IsADirectoryError KeyError KeyboardInterrupt LookupError
	MemoryError ModuleNotFoundError NameError NotADirectoryError NotImplementedError OSError OverflowError PendingDeprecationWarning
	PermissionError ProcessLookupError RecursionError ReferenceError ResourceWarning RuntimeError RuntimeWarning StopAsyncIteration
	StopIteration SyntaxError SyntaxWarning SystemError SystemExit TimeoutError TypeError UnboundLocalError UnicodeDecodeError
	UnicodeEncodeError UnicodeError UnicodeWarning UserWarning ValueError Warning ZeroDivisionError`)

var pythonStandard = setOf(`__future__ abc argparse array ast asyncio atexit base64 binascii bisect builtins bz2 calendar cmath cmd code
	codecs collections concurrent configparser contextlib contextvars copy csv ctypes curses dataclasses datetime dbm decimal difflib dis
	doctest email enum errno fcntl filecmp fileinput fnmatch fractions ftplib functools gc getopt getpass gettext glob graphlib grp gzip
	hashlib heapq hmac html http imaplib importlib inspect io ipaddress itertools json keyword linecache locale logging lzma mailbox
	marshal math mimetypes mmap multiprocessing numbers operator optparse os pathlib pdb pickle pkgutil platform plistlib pprint profile
	pstats pty pwd queue random re readline reprlib resource runpy sched secrets select selectors shelve shlex shutil signal site smtplib
	socket socketserver sqlite3 ssl stat statistics string struct subprocess sys sysconfig tarfile tempfile termios textwrap threading
	time timeit tkinter token tokenize tomllib trace traceback tracemalloc tty types typing unicodedata unittest urllib uuid venv
	warnings wave weakref webbrowser wsgiref xml xmlrpc zipfile zlib zoneinfo`)
