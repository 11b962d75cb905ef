// One session: how it stands and, for an operator, its diff and its files.
import { crew, orientation, sessions } from '../core/codebase.js';
import { derived, read } from '../core/data.js';
import { h } from '../core/dom.js';
import { live } from '../core/live.js';
import { parsePatch } from '../core/patch.js';
import { link } from '../core/route.js';
import { local, redraw } from '../core/screen.js';
import { clip, fromBase64, nodeName, number, toBase64 } from '../core/text.js';
import { changeChips, overlapList, reason, stateBadge } from './agents.js';
import { diffView, sourceView } from './diff.js';
import { icon } from './icons.js';
import { agentName, ago, badge, card, empty, facts, heading, loaded, notice } from './parts.js';

const mostFiles = 50;
const filesOf = derived((reply) => parsePatch(fromBase64(reply.patch)));
const textOf = derived((reply) => fromBase64(reply.content));

export function sessionPage(codebase, { alias, file, files }) {
  const role = orientation(codebase).value?.role;
  const ask = (method, request) => read(method, { codebase: codebase.name, alias, ...request }, `${live.sessionChanges.get(codebase.name)} ${codebase.version}`);
  const tab = (title, details, current) => h('a', { href: link('agents', { alias, ...details }), 'aria-current': Boolean(current) && 'true' }, title);
  let work = null;
  if (role === 'operator') {
    work = [
      h('nav.switch', { 'aria-label': 'Its work' }, tab('Changes', {}, !file && !files), tab('Files', { files: '1' }, file || files)),
      file ? fileCard(ask, alias, file) : files ? fileList(ask, alias) : changes(ask),
    ];
  } else if (role) {
    work = card('Changes', null, empty('For operators', 'Only an operator’s token can read what an agent has not sent to land.'));
  }
  return [
    heading('Session', h('a', { href: link('agents') }, 'All agents')),
    loaded(sessions(codebase), (reply) => summary(crew(reply), alias)),
    work,
  ];
}

function summary(team, alias) {
  const member = team.byAlias.get(alias);
  if (!member) return h('div.card', empty(`The session ${clip(alias, 60)} is not listed`, 'It was closed or has lapsed, or its node is down.'));
  const overlaps = team.overlaps.filter(({ symbol }) => member.changing.includes(symbol));
  return [
    h('section.card.detail', { 'aria-label': 'Session' },
      h('div.line', h('h2.title', agentName(member.agent)), h('span', { role: 'status' }, stateBadge(member.state)), h('span.dim.mono.small', alias)),
      facts(
        ['Why', reason(member)],
        ['Intent', member.intent],
        ['Last active', [ago(member.lastActive), h('span.dim', ` on node ${nodeName(member.nodeId)}`)]],
        ['Changing', changeChips(team, member, 12)])),
    overlaps.length > 0 && card('Overlaps', null, overlapList(team, overlaps.slice(0, 10))),
  ];
}

function changes(ask) {
  return loaded(ask('GetSessionDiff'), (reply) => [
    h('p.dim', `Its edits on top of ${reply.version}, as they are now:`),
    reply.patchTruncated && notice('warn', 'The diff is too large to send whole, and its end is missing. Each file is whole under Files.'),
    diffView(filesOf(reply)),
  ]);
}

function fileList(ask, alias) {
  const filter = local('prefix', { text: '' });
  const oninput = ({ target }) => {
    filter.text = target.value.trim();
    redraw();
  };
  const row = ({ path, modified }) => h('li', { key: path },
    h('a.row', { href: link('agents', { alias, file: fromBase64(path) }) }, h('bdi.mono.grow', fromBase64(path)), modified && badge('changed', 'accent')));
  return card('Files', h('label.search', icon('search'), h('input', { type: 'search', 'aria-label': 'Paths that start with', placeholder: 'Paths that start with', oninput })),
    loaded(ask('ListSessionFiles', { prefix: toBase64(filter.text), limit: mostFiles }), ({ files, more }) => [
      files.length > 0 ? h('ul.rows', files.map(row)) : empty('No path starts with that'),
      more && h('p.summary.dim.small', `These are the first ${mostFiles}. Type more of a path to find the others.`),
    ]));
}

function fileCard(ask, alias, path) {
  const whole = h('code', `agentmesh cat --session ${alias} PATH`);
  return h('section.card', { 'aria-label': 'File' }, h('header', h('h2.mono', h('bdi', clip(path, 1000)))),
    loaded(ask('ReadSessionFile', { path: toBase64(path) }), (reply) => {
      if (textOf(reply).slice(0, 8000).includes('\0')) return empty(`A binary file of ${number(reply.size)} bytes`, whole, ' prints it.');
      const isCut = reply.size > (reply.content.length / 4) * 3;
      return [isCut && notice('warn', 'This is only its start. ', whole, ' prints all of it.'), reply.size > 0 ? sourceView(textOf(reply), 1, 300) : empty('An empty file')];
    }));
}
