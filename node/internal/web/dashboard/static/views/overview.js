// One screen with all that is going on in a codebase.
import { crew, escalations, orientation, queue, sessions, versions } from '../core/codebase.js';
import { h } from '../core/dom.js';
import { live } from '../core/live.js';
import { link } from '../core/route.js';
import { count, number } from '../core/text.js';
import { agentList, overlapList } from './agents.js';
import { escalationList, needsReviewer } from './escalations.js';
import { versionList } from './merges.js';
import { nodesCard, voters } from './nodes.js';
import { card, loaded } from './parts.js';
import { queueCard } from './queue.js';

const [mostAgents, mostOverlaps, mostVersions, mostEscalations] = [6, 3, 5, 3];
const unknown = '–';

export function overviewPage(codebase) {
  const [working, waiting] = [sessions(codebase), escalations(codebase)];
  const team = working.value && crew(working.value);
  const all = (page, label) => h('a', { href: link(page) }, label);
  return [
    h('h1.spoken', 'Overview'),
    figures(codebase, team),
    h('div.columns',
      h('div.stack',
        card('Agents', all('agents', 'All agents'), loaded(working, () => [
          agentList(team, team.members.slice(0, mostAgents)),
          team.total > mostAgents && h('a.more', { href: link('agents') }, `${number(team.total - mostAgents)} more`),
        ])),
        card('Recent merges', all('merges', 'All merges'), loaded(versions(codebase), (reply) => versionList(reply.versions.slice(0, mostVersions))))),
      h('div.stack',
        team?.overlaps.length > 0 && card('Overlaps', team.totalOverlaps > mostOverlaps && all('agents', `All ${number(team.totalOverlaps)}`), overlapList(team, team.overlaps.slice(0, mostOverlaps))),
        card('Escalations', waiting && all('escalations', 'All escalations'),
          waiting ? loaded(waiting, (reply) => escalationList(reply.escalations.slice(0, mostEscalations))) : needsReviewer()),
        queueCard(codebase),
        nodesCard(team))),
  ];
}

function figures(codebase, team) {
  const [queued, policy] = [queue(codebase)?.value, orientation(codebase).value];
  const figure = (label, value, detail, tone) => h('div.card', { key: label }, h('dt', label), h('dd.value', { class: tone }, value), h('dd.dim', detail));
  const overlaps = team?.totalOverlaps;
  return h('dl.figures',
    figure('Head', codebase.version, `${count(codebase.files, 'file')} · ${count(codebase.symbols, 'symbol')}`),
    figure('Need a person', team ? number(team.inNeed) : unknown, team && `of ${count(team.total, 'agent')}${team.idle > 0 ? `, ${number(team.idle)} idle` : ''}`, team?.inNeed > 0 && 'warn'),
    figure('Overlaps', team ? number(overlaps) : unknown, team && overlapScope(team), overlaps > 0 && 'warn'),
    figure('In the queue', queued ? number(queued.merges.length) : unknown, policy && `${policy.evidenceProfile} evidence`),
    figure('Voters up', ...health()));
}

function overlapScope({ overlaps }) {
  const conflicts = overlaps.filter(({ conflict }) => conflict).length;
  if (conflicts > 0) return `${number(conflicts)} in conflict`;
  return overlaps.length > 0 ? 'may conflict at landing' : 'no shared symbols';
}

function health() {
  const { reachable, all } = voters();
  const { leaderId, failureTolerance } = live.status;
  const value = `${reachable} of ${all}`;
  if (!leaderId) return [value, 'no leader', 'bad'];
  const detail = failureTolerance > 0 ? `survives ${count(failureTolerance, 'failure')}` : 'survives no failure';
  return [value, detail, reachable < all && 'warn'];
}
