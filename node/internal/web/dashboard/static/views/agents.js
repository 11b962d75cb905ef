// How each agent stands, which symbols it is changing, and where two of them meet.
import { crew, needsPerson, sessions } from '../core/codebase.js';
import { h } from '../core/dom.js';
import { link } from '../core/route.js';
import { local, redraw } from '../core/screen.js';
import { clip, nodeName, number, sentence } from '../core/text.js';
import { icon } from './icons.js';
import { agentName, ago, avatar, badge, card, empty, heading, loaded, notice, paged, spoken, symbolChip } from './parts.js';

const mostNames = 4;
const tones = { waiting: 'warn', conflict: 'bad', failed: 'bad', verifying: 'accent', queued: 'accent', working: 'good' };

export function agentsPage(codebase, { agent = '' }) {
  // As the field's key, `since` empties it whenever the text is forgotten.
  const filter = local('filter', { text: agent.toLowerCase(), since: performance.now() });
  const oninput = ({ target }) => {
    filter.text = target.value.trim().toLowerCase();
    redraw();
  };
  return [
    heading('Agents', h('label.search', icon('search'),
      h('input', { key: filter.since, type: 'search', value: agent || null, 'aria-label': 'Filter agents', placeholder: 'Filter by agent, state, intent or symbol', oninput }))),
    loaded(sessions(codebase), (reply) => matching(crew(reply), filter.text)),
  ];
}

function matching(team, text) {
  const has = (field) => field.toLowerCase().includes(text);
  const members = team.members.filter(({ agent, alias, state, intent, changing }) => [agent, state, intent, ...changing].some(has) || alias === text);
  const overlaps = team.overlaps.filter(({ symbol, sides }) => has(symbol) || (team.changers.get(symbol) ?? sides).some(({ agent }) => has(agent)));
  const [shownOverlaps, moreOverlaps] = paged('overlaps', overlaps, 50, 10);
  const [shown, more] = paged('agents', members, 50);
  return [
    team.total > team.members.length
      && notice('warn', `These are the first ${number(team.members.length)} of ${number(team.total)} sessions. Those that need a person come first.`),
    h('div.columns', { class: overlaps.length === 0 && 'alone' },
      card('Sessions', text ? `${number(members.length)} of ${number(team.members.length)}` : number(members.length),
        text && members.length === 0 ? empty('No session matches') : agentList(team, shown), more),
      overlaps.length > 0 && card('Overlaps', team.totalOverlaps > team.overlaps.length ? `${number(team.overlaps.length)} of ${number(team.totalOverlaps)}` : 'Whoever lands second may get a conflict',
        overlapList(team, shownOverlaps), moreOverlaps)),
  ];
}

export function overlapList(team, overlaps) {
  return overlaps.length > 0 && h('ul.overlaps', overlaps.map((overlap) => overlapRow(team, overlap)));
}

function overlapRow(team, { symbol, conflict, sides, totalSides }) {
  const named = sides.map((side) => ({ ...side, suffix: team.byAlias.get(side.alias)?.suffix }));
  const tone = conflict ? 'bad' : 'warn';
  return h('li', { key: symbol, class: conflict && 'conflicted' },
    h('div.line', icon(conflict ? 'failed' : 'overlap', tone), symbolChip(symbol, tone),
      h('span', conflict ? 'has a conflict' : ['is being changed by ', names(named, totalSides)])),
    h('ul.sides', named.slice(0, mostNames).map(({ alias, agent, suffix, intent, landed }) => h('li.small', { key: `${alias} ${landed}` },
      landed ? [agentName(agent), ' ', badge('landed')] : sessionLink({ alias, agent, suffix }), ' ', h('bdi.dim', clip(intent, 200))))));
}

export function names(members, total = members.length) {
  const listed = members.slice(0, mostNames).map(({ agent, suffix }) => agentName(agent, suffix));
  if (total > listed.length) listed.push(`${number(total - listed.length)} more`);
  return listed.map((name, i) => [i > 0 && (i === listed.length - 1 ? ' and ' : ', '), name]);
}

export function agentList(team, members) {
  if (members.length === 0) {
    return empty('No agent is at work', 'Start one with ', h('code', 'agentmesh work DIR --intent TEXT'), ', or connect a tool with ', h('code', 'agentmesh mcp config'), '.');
  }
  return h('ul.rows', members.map((member) => agentRow(team, member)));
}

const sessionLink = ({ alias, agent, suffix }) => h('a.name', { href: link('agents', { alias }), title: 'Its changes and files' }, agentName(agent, suffix));

export const stateBadge = (state) => badge(state, tones[state]);

/** Why a session stands as it does, with the ways on from there. */
export function reason({ state, detail, log, escalation }) {
  return [
    h('bdi', { class: needsPerson(state) ? tones[state] : 'dim' }, sentence(detail)),
    escalation && [' ', h('a.onward', { href: link('escalations', { id: escalation }) }, state === 'waiting' ? 'Decide' : 'The request')],
    log && [' ', h('a.onward', { href: link('log', { id: log }) }, 'Gate output')],
  ];
}

export function changeChips(team, { alias, changing }, first) {
  const [shown, more] = paged(`changing ${alias}`, changing, 100, first);
  const chip = (changed) => {
    const overlap = team.overlapAt.get(changed);
    if (!overlap) return symbolChip(changed);
    return overlap.conflict ? symbolChip(changed, 'bad', [icon('failed'), spoken('Conflict: ')]) : symbolChip(changed, 'warn', [icon('overlap'), spoken('Overlap: ')]);
  };
  return changing.length > 0 && h('div.chips', shown.map(chip), more);
}

function agentRow(team, member) {
  const { alias, agent, intent, nodeId, state, lastActive } = member;
  return h('li.row.session', { key: alias, 'data-state': state },
    avatar(agent),
    h('div.who',
      h('div.line', sessionLink(member), stateBadge(state), h('span.dim.small', { title: `On node ${nodeName(nodeId)}` }, spoken('Last active '), ago(lastActive))),
      h('bdi.one-line', { title: clip(intent, 1000) }, clip(intent, 300))),
    h('div.doing', h('p.small', reason(member)), changeChips(team, member, 4)));
}
