// One work item: what it asks, its attempts, and the chosen attempt's transcript and diff.
import { orientation } from '../core/codebase.js';
import { derived, read } from '../core/data.js';
import { h } from '../core/dom.js';
import { live } from '../core/live.js';
import { parsePatch } from '../core/patch.js';
import { link } from '../core/route.js';
import { clip, count, duration, fromBase64, nodeName } from '../core/text.js';
import { diffView } from './diff.js';
import { icon } from './icons.js';
import { agentName, ago, badge, card, empty, facts, heading, loaded, paged } from './parts.js';

const stages = { ready: ['commit', 'accent'], blocked: ['skipped', 'dim'], working: ['running', 'accent'], waiting: ['warning', 'warn'], landed: ['passed', 'good'], cancelled: ['failed', 'dim'] };
const outcomes = { '': ['running', 'accent'], landed: ['passed', 'good'], split: ['passed', 'good'], failed: ['failed', 'bad'], lost: ['failed', 'bad'], waiting: ['warning', 'warn'] };
// A transcript is not in the replicated state, and sends no events.
const transcriptPeriod = 4000;
const shownOfTranscript = 200_000;
const filesOf = derived((reply) => parsePatch(fromBase64(reply.patch)));

export const stageIcon = (stage) => icon(...stages[stage]);

export const dollars = (cost) => `$${cost.toFixed(2)}`;

const itemLink = (id) => h('a.mono', { key: id, href: link('board', { id }) }, id);

/** Leads to what the agent has said and done. */
export const agentLink = (item, attempt) => h('a', { href: link('board', { id: item.id, attempt: attempt.number }) }, agentName(clip(attempt.agent || attempt.identity, 60)));

export const landingLinks = ({ version, commit }) => h('a', { href: link('merges', { version }), title: 'Its diff and commit' }, version, commit && [' · ', commit.slice(0, 8)]);

export function itemPage(codebase, { id, attempt }) {
  return [
    heading('Work item', h('a', { href: link('board') }, 'Back to the board')),
    loaded(read('GetWork', { codebase: codebase.name, id }, live.status.appliedIndex), (item) => {
      const chosen = item.attempts.find(({ number }) => String(number) === attempt) ?? item.attempts.at(-1);
      return [
        itemDetail(item),
        item.attempts.length > 1 && card('Attempts', count(item.attempts.at(-1).number, 'attempt'), h('ol.rows', item.attempts.toReversed().map((each) => attemptRow(item, each, chosen)))),
        chosen && [attemptDetail(item, chosen), transcriptCard(codebase, item, chosen), changes(codebase, item, chosen)],
      ];
    }),
  ];
}

function itemDetail(item) {
  const links = (name, ids) => ids.length > 0 && h('div.line', paged(name, ids.map(itemLink), 100, 20));
  const targets = [...item.paths, ...item.symbols];
  return h('section.card.detail', { 'aria-label': 'Work item' },
    h('div.line', h('h2.title', h('bdi', item.title)), h('span', { role: 'status' }, badge(item.stage, stages[item.stage][1])), h('span.dim.mono.small', item.id)),
    item.body && h('p.prose', item.body),
    facts(
      [item.stage === 'working' ? 'Now' : 'Why', item.detail],
      ['Added', [`by ${item.createdBy}, `, ago(item.createdAt)]],
      ['Part of', item.parent && itemLink(item.parent)],
      ['Parts', links('parts', item.parts)],
      ['After', links('after', item.after)],
      ['Targets', targets.length > 0 && h('div.chips', targets.map((target) => h('bdi.chip', target)))],
      ['Priority', item.priority !== 0 && String(item.priority)],
      ['Needs', item.needs],
      ['Link', item.link],
      ['Cost', (item.cost > 0 || item.limits.maxCost > 0) && [dollars(item.cost), item.limits.maxCost > 0 && `, with a limit of ${dollars(item.limits.maxCost)}`]],
      ['Landed', item.landings.length > 0 && h('div.line', item.landings.map((version) => landingLinks({ version })))],
      ['Accepted', item.acceptedBy && `by ${item.acceptedBy}`],
      ['Next', item.stage === 'waiting' && item.attempts.length > 0 && [h('code', `agentmesh items retry ${item.id}`), ' or ', h('code', `agentmesh items cancel ${item.id}`)]]));
}

function attemptRow(item, attempt, chosen) {
  const { number, agent, identity, outcome, reason, progress, startedAt } = attempt;
  const [shape, tone] = outcomes[outcome] ?? ['skipped', 'dim'];
  return h('li', { key: number }, h('a.row', { href: link('board', { id: item.id, attempt: number }), 'aria-current': attempt === chosen && 'true' },
    icon(shape, tone),
    h('div.grow',
      h('div.line', h('span.mono.dim', number), agentName(agent || identity), badge(outcome || 'under way', tone), h('span.dim.small', count(progress.turns, 'turn'), progress.cost > 0 && ` · ${dollars(progress.cost)}`)),
      reason && h('bdi.dim.small.two-lines', reason)),
    h('span.dim.small', ago(startedAt))));
}

function attemptDetail(item, a) {
  return card(`Attempt ${a.number}`, a.endedAt && `took ${duration(Date.parse(a.endedAt) - Date.parse(a.startedAt))}`, h('div.padded', facts(
    ['Agent', [a.outcome ? agentName(a.agent) : h('a', { href: link('agents', { agent: a.agent }), title: 'What it is changing' }, agentName(a.agent)), h('span.dim', ` with the token of “${a.identity}”, on ${nodeName(a.nodeId)}`)]],
    ['Outcome', a.outcome || 'under way'],
    ['Used', [count(a.progress.turns, 'turn'), a.progress.cost > 0 && `, ${dollars(a.progress.cost)}`]],
    ['Reason', a.reason !== item.detail && a.reason],
    ['Landed as', a.version && landingLinks(a)],
    ['Folder', !a.version && a.progress.folder && h('span.mono', a.progress.folder)],
    ['Its work', a.hasPatch && h('code', `agentmesh items patch ${item.id} --attempt ${a.number}`)])));
}

function transcriptCard(codebase, item, { number, outcome }) {
  const role = orientation(codebase).value?.role;
  if (!role || role === 'agent') return role && card('Transcript', null, empty('For reviewers and operators'));
  const reading = read('GetTranscript', { codebase: codebase.name, workId: item.id, attempt: number }, outcome || Math.floor(Date.now() / transcriptPeriod));
  if (reading.error?.status === 404) return card('Transcript', null, empty('No transcript'));
  const long = reading.value?.text.length > shownOfTranscript;
  return card('Transcript', long && ['This is its end. For all of it: ', h('code', `agentmesh items transcript ${item.id} --attempt ${number}`)],
    loaded(reading, ({ text }) => h('pre.transcript', { tabindex: 0 }, text.slice(-shownOfTranscript).toWellFormed())));
}

function changes({ name }, item, { number, version, hasPatch }) {
  if (version) return loaded(read('GetVersion', { codebase: name, version }), (reply) => diffView(filesOf(reply)));
  return hasPatch && [h('p.dim', 'What it left unlanded:'), loaded(read('GetPatch', { codebase: name, workId: item.id, attempt: number }), (reply) => diffView(filesOf(reply)))];
}
