// Prints, as JSON lines, what the TypeScript compiler takes each name of a repository to mean.
// Usage: node typescript.cjs TOOLS REPOSITORY, where TOOLS holds node_modules/typescript.
const { execFileSync } = require("node:child_process");
const path = require("node:path");

const [tools, root] = process.argv.slice(2).map((p) => path.resolve(p));
const ts = require(path.join(tools, "node_modules/typescript"));
const tracked = execFileSync("git", ["ls-files", "-z"], { cwd: root, maxBuffer: 1 << 28 }).toString().split("\0");
const sources = new Set(tracked.filter((p) => /\.[cm]?[jt]sx?$/.test(p)).map((p) => path.join(root, p)));

const configs = new Map();
function readConfig(file) {
  if (!configs.has(file)) {
    configs.set(file, ts.getParsedCommandLineOfConfigFile(file, {}, { ...ts.sys, onUnRecoverableConfigFileDiagnostic() {} }));
  }
  return configs.get(file);
}

// As an editor does: the nearest configuration, or one that it refers to if that has the file.
function configOf(file) {
  const found = ts.findConfigFile(path.dirname(file), ts.sys.fileExists);
  const nearest = found?.startsWith(root) ? readConfig(found) : undefined;
  const referenced = (nearest?.projectReferences ?? []).map((r) => readConfig(ts.resolveProjectReferencePath(r)));
  return [nearest, ...referenced].find((c) => c?.fileNames.includes(file)) ?? nearest;
}

function place(node) {
  const file = node.getSourceFile();
  const { line, character } = file.getLineAndCharacterOfPosition(node.getStart());
  const column = Buffer.byteLength(file.text.slice(node.getStart() - character, node.getStart()));
  return { path: path.relative(root, file.fileName), line: line + 1, column };
}

// levelOf is "top" for a declaration of a module or namespace, "member" for a member of one, and else "inner".
function levelOf(node) {
  while (ts.isBindingElement(node) || ts.isObjectBindingPattern(node) || ts.isArrayBindingPattern(node)) node = node.parent;
  if (ts.isVariableDeclaration(node)) node = node.parent.parent;
  if (ts.isSourceFile(node.parent) || ts.isModuleBlock(node.parent)) return "top";
  if (ts.isPropertyAccessExpression(node)) node = node.parent;
  if (ts.isBinaryExpression(node)) return ts.isSourceFile(node.parent.parent) ? "top" : "inner";
  if (!ts.isClassElement(node) && !ts.isTypeElement(node) && !ts.isEnumMember(node)) return "inner";
  const owner = ts.isTypeLiteralNode(node.parent) ? node.parent.parent : node.parent;
  return levelOf(owner) === "top" && (owner === node.parent || ts.isTypeAliasDeclaration(owner)) ? "member" : "inner";
}

function meaning(checker, name) {
  const parent = name.parent;
  let symbol;
  if (ts.isShorthandPropertyAssignment(parent)) {
    symbol = checker.getShorthandAssignmentValueSymbol(parent);
  } else if (ts.isBindingElement(parent) && ts.isObjectBindingPattern(parent.parent) && (parent.propertyName ?? parent.name) === name) {
    symbol = parent.dotDotDotToken ? undefined : checker.getTypeAtLocation(parent.parent).getProperty(name.text);
  } else {
    symbol = checker.getSymbolAtLocation(name);
  }
  return symbol && symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
}

const isDeclared = (name) =>
  name.parent.name === name && ts.isDeclaration(name.parent) && !ts.isPropertyAccessExpression(name.parent) &&
  !ts.isShorthandPropertyAssignment(name.parent) && !ts.isBindingElement(name.parent) &&
  !ts.isImportOrExportSpecifier(name.parent) && !ts.isImportClause(name.parent);

const isHTMLTag = (name) => name.parent.tagName === name && /^[a-z]/.test(name.text);

for (const [config, files] of [...sources].reduce((all, f) => all.set(configOf(f), [...(all.get(configOf(f)) ?? []), f]), new Map())) {
  const defaults = { target: ts.ScriptTarget.ESNext, module: ts.ModuleKind.Preserve, jsx: ts.JsxEmit.Preserve };
  const program = ts.createProgram(files, { ...(config?.options ?? defaults), allowJs: true });
  const checker = program.getTypeChecker();
  for (const file of files) {
    const lines = [];
    const visit = (node) => {
      if (ts.isMemberName(node) && !isDeclared(node) && !isHTMLTag(node)) {
        const declarations = meaning(checker, node)?.declarations ?? [];
        const targets = declarations
          .filter((d) => !ts.isSourceFile(d) && sources.has(d.getSourceFile().fileName))
          .map((d) => ({ ...place(ts.getNameOfDeclaration(d) ?? d), level: levelOf(d) }));
        if (declarations.length === 0 || targets.some((t) => path.join(root, t.path) !== file)) {
          lines.push(JSON.stringify({ ...place(node), name: node.text, targets }) + "\n");
        }
      }
      ts.forEachChild(node, visit);
    };
    if (program.getSourceFile(file)) visit(program.getSourceFile(file));
    process.stdout.write(lines.join(""));
  }
}
