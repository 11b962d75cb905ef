// Finds a symbol, and shows it with its neighbours, source, tests and history.
import { crew, entireFile, sessions, target } from '../core/codebase.js';
import { read } from '../core/data.js';
import { h } from '../core/dom.js';
import { link } from '../core/route.js';
import { clip, number } from '../core/text.js';
import { names } from './agents.js';
import { sourceView } from './diff.js';
import { graphView } from './graph.js';
import { icon } from './icons.js';
import { agentName, ago, badge, card, empty, heading, loaded, notice, paged, symbolChip } from './parts.js';

const [mostResults, mostUsers, mostRevisions, sourceTokens] = [30, 80, 10, 16_000];

// The field is made anew only for a search that came from elsewhere, such as a link. Its own leaves it the focus, and whatever has been typed since.
const field = { holds: '', made: 0 };

function onsubmit(event) {
  event.preventDefault();
  field.holds = event.target.querySelector('input').value.trim();
  location.assign(link('symbols', { find: field.holds }));
}

export function symbolsPage(codebase, { find = '', symbol }) {
  if (find !== field.holds) Object.assign(field, { holds: find, made: field.made + 1 });
  const working = sessions(codebase).value;
  const changers = working ? crew(working).changers : new Map();
  const ask = (method, request) => read(method, { scope: { codebase: codebase.name }, ...request }, codebase.version);
  return [
    heading('Symbols', h('form.search', { role: 'search', onsubmit }, icon('search'),
      h('input', { key: field.made, type: 'search', value: find, 'aria-label': 'Find a symbol', placeholder: 'A name, a path or a question, then Enter' }))),
    symbol ? symbolDetail(ask, symbol, changers) : find ? results(ask, find) : suggestions(changers),
  ];
}

function suggestions(changers) {
  const [shown, more] = paged('changing', [...changers.keys()].filter((changed) => !changed.endsWith(entireFile)), 60);
  return card('Being changed now', null, shown.length > 0
    ? h('div.chips.padded', shown.map((changed) => symbolChip(changed, changers.get(changed).length > 1 && 'warn')), more)
    : empty('No symbol is being changed', 'Search for one to see what uses it, what it uses, and who changed it.'));
}

function results(ask, query) {
  return card('Results', null, loaded(ask('FindContext', { query, limit: mostResults }), ({ symbols }) => (symbols.length > 0
    ? h('ol.rows', symbols.map((symbol) => symbolRow(symbol, symbol.signature)))
    : empty('No symbol matches', 'Try other words, or ', h('code', 'agentmesh grep'), '.'))));
}

function symbolRow({ id, path, qualifiedName, kind, line }, signature) {
  return h('li', { key: id }, h('a.row', { href: link('symbols', { symbol: target(path, qualifiedName) }) },
    h('div.grow',
      h('div.line', h('bdi.mono.agent', qualifiedName), signature && badge(kind), h('bdi.dim.small', `${path}:${line}`)),
      signature && h('bdi.dim.mono.small.one-line', signature))));
}

function symbolDetail(ask, named, changers) {
  const impact = ask('Impact', { targets: [named], depth: 2, limit: mostUsers });
  const symbol = impact.value?.changed[0];
  const past = ask('SymbolHistory', { symbol: named, limit: mostRevisions });
  const history = card('History', null, loaded(past, revisions));
  // The node takes a member of the same name for a symbol that it does not have.
  if (impact.error?.status === 404 || (impact.value && (!symbol || target(symbol.path, symbol.qualifiedName) !== named))) {
    return [
      h('div.card', empty(`The head has no ${clip(named, 300)}`, changers.has(named) ? ['It is new in the work of ', names(changers.get(named)), '.'] : impact.error?.message)),
      !impact.value && past.value && history,
    ];
  }
  return loaded(impact, ({ affected, tests, truncated }) => {
    const context = ask('FindContext', { query: symbol.id, depth: 'CALL_GRAPH', limit: 1, maxTokens: sourceTokens });
    const at = changers.get(target(symbol.path, symbol.qualifiedName));
    const [shownTests, moreTests] = paged('tests', tests, mostUsers, 6);
    return [
      h('section.card', { 'aria-label': 'Neighbourhood' },
        h('header', h('div.line', h('h2.mono.title', symbol.qualifiedName), badge(symbol.kind), h('bdi.dim', `${symbol.path}:${symbol.line}`)),
          at && h('div.aside.warn', 'Being changed by ', names(at))),
        loaded(context, (reply) => graphView(symbol, affected, usedBy(symbol, reply), changers)),
        truncated && notice('warn', 'There are more users or tests than these. ', h('code', 'agentmesh impact'), ' lists them.')),
      h('div.columns',
        card('Source', null, context.value && source(symbol, context.value.context.symbols[0]?.source)),
        h('div.stack',
          history,
          card('Tests that reach it', number(tests.length), tests.length > 0 ? [h('ul.rows', shownTests.map((test) => symbolRow(test))), moreTests] : empty('No test reaches it')))),
    ];
  });
}

/** The symbols that one uses. */
function usedBy({ id }, { context, symbols }) {
  const used = new Set(context.callGraph.filter((edge) => edge.callerId === id && edge.calleeId !== id).map((edge) => edge.calleeId));
  return symbols.filter((symbol) => used.has(symbol.id));
}

function source({ line }, text) {
  if (text === undefined) return empty('Too long to show', 'Read it with ', h('code', 'agentmesh lines'), '.');
  return sourceView(text, line, 80);
}

function revisions({ revisions: list, nextPageToken }) {
  return [
    h('ol.rows', list.map(({ version, change, agent, intent, rationale, time }) => h('li', { key: version }, h('a.row', { href: link('merges', { version }) },
      h('span.mono.number', version),
      h('div.grow',
        h('div.line', change !== 'imported' && agentName(agent), badge(change), h('span.dim.small', ago(time))),
        change !== 'imported' && h('bdi.dim.one-line', clip(rationale || intent, 300))))))),
    nextPageToken && h('p.summary.dim', h('code', 'agentmesh history'), ' goes further back.'),
  ];
}
