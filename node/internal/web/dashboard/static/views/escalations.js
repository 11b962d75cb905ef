// What stopped agents ask for: the list, and one escalation in full.
import { escalations } from '../core/codebase.js';
import { derived, read } from '../core/data.js';
import { h } from '../core/dom.js';
import { live } from '../core/live.js';
import { parsePatch } from '../core/patch.js';
import { link } from '../core/route.js';
import { local } from '../core/screen.js';
import { sentence, words } from '../core/text.js';
import { decisionCard, replacement } from './decision.js';
import { diffView } from './diff.js';
import { icon } from './icons.js';
import { agentName, ago, badge, card, empty, facts, heading, loaded, notice, paged } from './parts.js';

const tones = { open: 'warn', granted: 'good', used: 'good', denied: 'bad' };
const filesOf = derived((escalation) => parsePatch(escalation.patch));

export const needsReviewer = () => empty('For reviewers and operators', 'This is an agent’s token, which can neither read escalations nor decide them.');

export function escalationsPage(codebase, { id, all }) {
  const reading = escalations(codebase, Boolean(all));
  if (!reading) return [heading('Escalations'), h('div.card', needsReviewer())];
  // Once one is shown it stays, so that a newer one never slips under the buttons.
  const first = local('first escalation', {});
  first.id ??= reading.value?.escalations[0]?.id;
  const shown = id ?? first.id;
  return [
    heading('Escalations', id && h('a.back', { href: link('escalations', { all }) }, 'All escalations')),
    h('div.split', { class: id ? 'chosen' : !shown && 'alone' },
      card(all ? 'All' : 'Open', h('a', { href: link('escalations', { all: !all && '1' }) }, all ? 'Only open' : 'Show decided'), loaded(reading, (reply) => {
        const [listed, more] = paged('escalations', reply.escalations, 50);
        return [escalationList(listed, shown, all), more];
      })),
      shown && h('div.stack', { key: shown },
        loaded(read('GetEscalation', { codebase: codebase.name, id: shown }, live.status.appliedIndex), escalationDetail))),
  ];
}

export function escalationList(list, current, all) {
  if (list.length === 0) return empty('No agent is waiting for a decision');
  return h('ol.rows', list.map(({ id, state, code, agent, conflict, createdAt }) => h('li', { key: id },
    h('a.row', { href: link('escalations', { id, all }), 'aria-current': id === current && 'true' },
      icon('shield', tones[state] ?? 'dim'),
      h('div.grow',
        h('div.line', agentName(agent), badge(words(code).toLowerCase(), state === 'open' && 'warn'), state !== 'open' && badge(state, tones[state])),
        h('bdi.dim.small.two-lines', sentence(conflict))),
      h('span.dim.small', ago(createdAt))))));
}

function escalationDetail(e) {
  const [paths, more] = paged('paths', e.paths, 200, 50);
  return [
    h('section.card.detail', { 'aria-label': 'Escalation' },
      h('div.line', h('h2.title', words(e.code)), h('span', { role: 'status' }, badge(e.state, tones[e.state])), h('span.dim.mono.small', e.id)),
      e.replacedBy && replacement(e.replacedBy),
      h('p.prose', sentence(e.conflict)),
      facts(
        ['From', [agentName(e.agent), h('span.dim', ` with the token of “${e.identity}”, `, ago(e.createdAt))]],
        ['Intent', e.intent],
        ['Its reason', e.deviation],
        ['Blocked', `${e.blockedAction}, on ${e.revision}`],
        ['Work item', e.workId],
        ['Other work', e.state === 'open' && sentence(e.safeWork)],
        ['Needed', e.state === 'open' && sentence(e.needed)],
        ['Covers', paths.length > 0 && h('div.chips', paths.map((path) => h('bdi.chip', path)), more)])),
    e.patch && [
      e.patch.endsWith('… (cut)') && notice('warn', 'This is only the start of the diff. ', h('code', `agentmesh approve ${e.changesetId}`), ' may show more, and changes nothing.'),
      diffView(filesOf(e)),
    ],
    decisionCard(e),
  ];
}
