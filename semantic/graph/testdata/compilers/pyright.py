"""Prints, as JSON lines, what Pyright takes each name of a repository to mean.

Usage: python3 pyright.py TOOLS REPOSITORY, where TOOLS holds node_modules/pyright.
"""
import ast
import json
import pathlib
import re
import subprocess
import sys
import urllib.parse

tools, root = (pathlib.Path(p).resolve() for p in sys.argv[1:])
server = subprocess.Popen(
    ["node", tools / "node_modules/pyright/langserver.index.js", "--stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
)


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.stdin.flush()


def ask(method, questions):
    """Returns an answer for each set of parameters. They are sent in batches that fit a pipe."""
    answers = {}
    for first in range(0, len(questions), 100):
        batch = questions[first : first + 100]
        for number, params in enumerate(batch, first):
            send(id=number, method=method, params=params)
        while len(answers) < first + len(batch):
            length = int(server.stdout.readline().split(b":")[1])
            server.stdout.readline()
            message = json.loads(server.stdout.read(length))
            if "error" in message:
                print("no answer:", message["error"]["message"], file=sys.stderr)
            if "method" not in message:
                answers[message["id"]] = message.get("result")
            elif "id" in message:
                send(id=message["id"], result=None)
    return [answers[number] for number in range(len(questions))]


def names(tree, lines):
    """Yields the line, the column in bytes and the text of each name that may mean something in another file."""
    imported = {(n.asname or n.name) for n in ast.walk(tree) if isinstance(n, ast.alias)}
    for n in ast.walk(tree):
        if isinstance(n, ast.Name) and (n.id in imported or "*" in imported):
            yield n.lineno, n.col_offset, n.id
        elif isinstance(n, ast.Attribute):
            yield n.end_lineno, n.end_col_offset - len(n.attr.encode()), n.attr
        elif isinstance(n, ast.ImportFrom):
            yield from ((a.lineno, a.col_offset, a.name) for a in n.names if a.name != "*")
        annotation = getattr(n, "annotation", None) or getattr(n, "returns", None)
        for quoted in ast.walk(annotation) if annotation else []:
            if isinstance(quoted, ast.Constant) and isinstance(quoted.value, str):
                for word in re.finditer(rb"[A-Za-z_]\w*", lines[quoted.lineno - 1][quoted.col_offset : quoted.end_col_offset]):
                    yield quoted.lineno, quoted.col_offset + word.start(), word[0].decode()


def levels(node, level, found):
    """Maps the lines that declare a name of the module to "top", and a member of one of its classes to "member"."""
    for n in ast.iter_child_nodes(node):
        if isinstance(n, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)):
            found[n.lineno] = level
        if isinstance(n, ast.stmt | ast.ExceptHandler) and not isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef):
            levels(n, "member" if isinstance(n, ast.ClassDef) else level, found)
    return found


sources = {}
for path in subprocess.check_output(["git", "ls-files", "*.py", "*.pyi"], cwd=root, text=True).splitlines():
    text = (root / path).read_bytes()
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        sys.exit(f"{path}: {error}: run this with a newer Python")
    sources[str(root / path)] = path, text.split(b"\n"), tree, levels(tree, "top", {})

# Questions about names that the repository never declares would take most of the time.
declared = {
    getattr(n, field, None)
    for _, _, tree, _ in sources.values()
    for n in ast.walk(tree)
    if isinstance(n, ast.stmt) or isinstance(getattr(n, "ctx", None), ast.Store)
    for field in ("name", "id", "attr")
} | {n.asname for _, _, tree, _ in sources.values() for n in ast.walk(tree) if isinstance(n, ast.alias)}

# A client that asks for its diagnostics is sent none, so files are not checked.
capabilities = {"textDocument": {"diagnostic": {"dynamicRegistration": True}}}
ask("initialize", [{"processId": None, "workspaceFolders": [{"uri": root.as_uri(), "name": "root"}], "capabilities": capabilities}])
send(method="initialized", params={})
send(method="workspace/didChangeConfiguration", params={"settings": {}})
for file, (path, lines, tree, _) in sources.items():
    uri = pathlib.Path(file).as_uri()
    send(method="textDocument/didOpen", params={"textDocument": {"uri": uri, "languageId": "python", "version": 1, "text": b"\n".join(lines).decode()}})
    sites = [site for site in names(tree, lines) if site[2] in declared]
    positions = [{"line": n - 1, "character": len(lines[n - 1][:column].decode().encode("utf-16-le")) // 2} for n, column, _ in sites]
    definitions = ask("textDocument/definition", [{"textDocument": {"uri": uri}, "position": p} for p in positions])
    for (line, column, name), answers in zip(sites, definitions):
        targets = []
        for answer in answers or []:
            source, span = sources.get(urllib.parse.unquote(answer["uri"].removeprefix("file://"))), answer["range"]
            if source and span["start"] != span["end"]:  # an empty span is a module
                at = span["start"]["line"] + 1
                targets.append({"path": source[0], "line": at, "column": span["start"]["character"], "level": source[3].get(at, "inner")})
        is_attribute = lines[line - 1][:column].rstrip().endswith(b".")
        if not answers and is_attribute or any(t["path"] != path for t in targets):
            print(json.dumps({"path": path, "line": line, "column": column, "name": name, "targets": targets}))
    send(method="textDocument/didClose", params={"textDocument": {"uri": uri}})
server.terminate()
