// Draws a symbol's neighbourhood from left to right: its users' users, its users, itself, and what it uses.
// The columns are lists of links, so they read as lists without the picture.
import { target } from '../core/codebase.js';
import { h } from '../core/dom.js';
import { link } from '../core/route.js';
import { avatar, paged, spoken } from './parts.js';

// In pixels. The pitch is the height of a row in code.css.
const [pitch, gutter] = [56, 64];
const fileScope = '<file>';
const [firstRows, moreRows] = [8, 40];

export function graphView(symbol, affected, used, changers) {
  const column = (title, all) => {
    const [entries, more] = paged(title, all, moreRows, firstRows);
    return { title, entries, more };
  };
  const users = column('Used by', affected.filter(({ distance }) => distance === 1));
  const rowOf = new Map(users.entries.map((user, row) => [user.symbol.id, row]));
  const further = affected.filter(({ usesId }) => rowOf.has(usesId)).sort((a, b) => rowOf.get(a.usesId) - rowOf.get(b.usesId));
  const columns = [
    { ...column('Reached from', further), leadsTo: ({ usesId }) => [rowOf.get(usesId)] },
    { ...users, leadsTo: () => [0] },
    { title: 'This symbol', entries: [{ symbol, central: true }], leadsTo: (_, next) => [...next.entries.keys()] },
    column('Uses', used.map((each) => ({ symbol: each }))),
  ].filter(({ entries }) => entries.length > 0);
  const rows = Math.max(...columns.map(({ entries }) => entries.length));
  const nameOf = new Map(users.entries.map((user) => [user.symbol.id, user.symbol.qualifiedName]));
  return [
    h('div.graph', { key: symbol.id, created: centre }, columns.map((each, i) => [
      h('h3', { key: each.title }, each.title),
      h('ul', { key: each.title, 'aria-label': each.title }, each.entries.map((entry) => vertex(entry, nameOf.get(entry.usesId), changers))),
      h('div', { key: each.title }, each.more),
      columns[i + 1] && edges(each, columns[i + 1], rows),
    ])),
    columns.length === 1 && h('p.summary.dim', 'Outside tests, nothing in this codebase uses it, and it uses nothing there.'),
    users.entries.length > 0 && h('p.summary.dim.small', 'Each user is drawn with one of its shortest paths.',
      affected.some(({ certain }) => !certain) && ' A dashed path has a step that was matched by name alone.'),
  ];
}

/** On a narrow screen the graph scrolls sideways, and opens at its own symbol. */
function centre(graph) {
  const [frame, own] = [graph, graph.querySelector('.central')].map((element) => element.getBoundingClientRect());
  graph.scrollLeft += own.left + own.width / 2 - (frame.left + frame.width / 2);
}

function vertex({ symbol, central, certain }, through, changers) {
  const named = target(symbol.path, symbol.qualifiedName);
  const changing = changers.get(named)?.slice(0, 3).map(({ agent }) => agent) ?? [];
  const remarks = [through && `through ${through}`, certain === false && 'matched by name', changing.length > 0 && `being changed by ${changing.join(', ')}`];
  const said = remarks.filter(Boolean).join(', ');
  const href = link('symbols', symbol.qualifiedName === fileScope ? { find: symbol.path } : { symbol: named });
  return h('li', { key: symbol.id },
    h('a.vertex', { href, class: central && 'central', title: `${named}\n${said}`.trim() },
      h('span.grow', h('bdi.mono.one-line', symbol.qualifiedName), h('bdi.dim.small.one-line', symbol.path)),
      changing.map(avatar), spoken(said)));
}

function edges(from, to, rows) {
  const y = ({ entries }, row) => ((rows - entries.length) / 2 + row + 0.5) * pitch;
  const [middle, end] = [gutter / 2, gutter - 7];
  const lines = from.entries.flatMap((entry, row) => from.leadsTo(entry, to).map((next) => [
    h('path.edge', { class: entry.certain === false && 'guessed', d: `M0 ${y(from, row)}C${middle} ${y(from, row)} ${middle} ${y(to, next)} ${end} ${y(to, next)}` }),
    h('path.arrow', { d: `M${end} ${y(to, next) - 4}l7 4-7 4z` }),
  ]));
  return h('svg', { key: from.title, width: gutter, height: rows * pitch, 'aria-hidden': 'true' }, lines);
}
