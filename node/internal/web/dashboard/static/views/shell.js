// What surrounds every page: the codebase, the tabs, the viewer, and the state of the connection.
import { signOut } from '../core/api.js';
import { crew, escalations, keepSpares, orientation, sessions } from '../core/codebase.js';
import { oldestNews } from '../core/data.js';
import { h } from '../core/dom.js';
import { live } from '../core/live.js';
import { link, pin, route } from '../core/route.js';
import { count, number } from '../core/text.js';
import { agentsPage } from './agents.js';
import { boardPage } from './board.js';
import { escalationsPage } from './escalations.js';
import { logPage } from './log.js';
import { mergesPage } from './merges.js';
import { nodesCard, voters } from './nodes.js';
import { overviewPage } from './overview.js';
import { badge, card, empty, heading, notice, spoken } from './parts.js';
import { sessionPage } from './session.js';
import { symbolsPage } from './symbols.js';

const pages = [
  { id: 'overview', title: 'Overview', show: overviewPage },
  { id: 'board', title: 'Board', show: boardPage },
  { id: 'agents', title: 'Agents', show: (codebase, at) => (at.alias ? sessionPage : agentsPage)(codebase, at) },
  { id: 'merges', title: 'Merges', show: mergesPage },
  { id: 'symbols', title: 'Symbols', show: symbolsPage },
  { id: 'escalations', title: 'Escalations', show: escalationsPage },
  { id: 'log', title: 'Gate output', show: logPage, hasNoTab: true },
];

export function shell() {
  const codebases = live.status?.codebases ?? [];
  if (codebases.length > 0) pin(codebases[0].name);
  const at = route();
  const page = pages.find(({ id }) => id === at.page) ?? pages[0];
  const codebase = codebases.find(({ name }) => name === at.codebase);
  const waiting = (codebase && escalations(codebase)?.value?.escalations.length) ?? 0;
  const working = codebase && sessions(codebase).value;
  const counts = { escalations: [waiting, ' waiting'], agents: [working ? crew(working).inNeed : 0, ' in need of a person'] };
  const tab = ({ id, title }, [inNeed, meaning] = counts[id] ?? []) => h('a', { key: id, href: link(id), 'aria-current': id === page.id && 'page' },
    title, inNeed > 0 && badge([number(inNeed), spoken(meaning)], 'warn'));
  // The banner goes by what the page has read.
  const content = codebase ? page.show(codebase, at) : noCodebase(at.codebase);
  if (codebase) keepSpares(codebase);
  document.title = [page.title, codebase?.name, 'agentmesh'].filter(Boolean).join(' · ');
  return h('div.shell',
    h('button.skip.button', { type: 'button', onclick: () => document.querySelector('main').focus() }, 'Skip to the content'),
    h('header.bar',
      h('a.brand', { href: link('overview') }, h('img', { src: 'dashboard/icon.svg', alt: '', width: 24, height: 24 }), h('span', 'agentmesh')),
      codebases.length > 0 && picker(codebases, codebase, page),
      h('nav', { 'aria-label': 'Pages' }, pages.filter(({ hasNoTab }) => !hasNoTab).map((each) => tab(each))),
      viewer(codebase)),
    h('div.banner', { role: 'alert' }, trouble()),
    h('div.spoken', { role: 'status' }, waiting > 0 && `${count(waiting, 'escalation')} to decide`),
    h('main', { tabindex: -1, class: live.lost && 'stale' },
      h('div.page', { key: `${page.id} ${at.codebase}` }, content)));
}

function picker(codebases, chosen, page) {
  const onchange = ({ target }) => location.assign(link(page.id, { codebase: target.value }));
  return h('select', { 'aria-label': 'Codebase', value: chosen?.name ?? '', onchange },
    !chosen && h('option', { value: '', disabled: true }, 'Choose a codebase'),
    codebases.map(({ name }) => h('option', { key: name, value: name }, name)));
}

function viewer(codebase) {
  const me = codebase && orientation(codebase).value;
  let [tone, state] = ['good', 'Live'];
  if (live.lost) [tone, state] = ['bad', 'Offline'];
  else if (!live.status) [tone, state] = ['', 'Connecting'];
  else if (!live.status.leaderId) [tone, state] = ['warn', 'No leader'];
  return h('div.viewer',
    h('span.connection', { class: tone }, h('span.dot'), state),
    me && h('span.identity', me.identity, me.identity !== me.role && h('span.dim', ` · ${me.role}`)),
    h('button.button', { type: 'button', onclick: () => signOut() }, 'Sign out'));
}

function trouble() {
  if (live.lost) {
    return notice('bad', h('strong', 'No connection to the node. '),
      live.heardAt && `This is how things stood at ${oldestNews().toLocaleTimeString()}. `, 'Trying again…');
  }
  if (!live.status || live.status.leaderId) return null;
  const { reachable, all } = voters();
  return notice('warn',
    h('strong', 2 * reachable > all ? 'The voters are electing a leader. ' : `No quorum: this node reaches ${reachable} of ${count(all, 'voter')}. `),
    'Nothing can be merged or decided through it, and what it shows may be behind. Agents can still read and edit.');
}

function noCodebase(asked) {
  if (!live.status) return !live.lost && h('div.loading', 'Loading…');
  const advice = live.status.codebases.length > 0
    ? empty(`There is no codebase “${asked}” that this token can see`, 'Choose one above.')
    : empty('No codebase yet', 'Add one with ', h('code', 'agentmesh import REPO'), '. It will appear here.');
  return [heading('Cluster'), h('div.columns', card('Codebases', null, advice), nodesCard())];
}
