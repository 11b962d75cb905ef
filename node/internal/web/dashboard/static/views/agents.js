// Who is working on which symbols, and where two of them meet.
import { crew, sessions } from '../core/codebase.js';
import { h } from '../core/dom.js';
import { local, redraw } from '../core/screen.js';
import { clip, nodeName, number } from '../core/text.js';
import { icon } from './icons.js';
import { agentName, avatar, card, empty, heading, loaded, notice, paged, spoken, symbolChip } from './parts.js';

const mostNames = 4;

export function agentsPage(codebase, { agent = '' }) {
  // As the field's key, `since` empties it whenever the text is forgotten.
  const filter = local('filter', { text: agent.toLowerCase(), since: performance.now() });
  const oninput = ({ target }) => {
    filter.text = target.value.trim().toLowerCase();
    redraw();
  };
  return [
    heading('Agents', h('label.search', icon('search'),
      h('input', { key: filter.since, type: 'search', value: agent || null, 'aria-label': 'Filter agents', placeholder: 'Filter by agent, intent or symbol', oninput }))),
    loaded(sessions(codebase), (reply) => matching(crew(reply), filter.text)),
  ];
}

function matching(team, text) {
  const has = (field) => field.toLowerCase().includes(text);
  const members = team.members.filter(({ agent, intent, changing }) => has(agent) || has(intent) || changing.some(has));
  const overlaps = team.overlaps.filter((changed) => has(changed) || team.changers.get(changed).some(({ agent }) => has(agent)));
  const [shownOverlaps, moreOverlaps] = paged('overlaps', overlaps, 50, 10);
  const [shown, more] = paged('agents', members, 50);
  return [
    team.total > team.members.length
      && notice('warn', `These are the ${number(team.members.length)} most recently active of ${number(team.total)} sessions. Overlaps with the others are not shown.`),
    overlaps.length > 0 && card('Overlaps', 'Whoever merges second may get a conflict', overlapList(team, shownOverlaps), moreOverlaps),
    card('Sessions', text ? `${number(members.length)} of ${number(team.members.length)}` : number(members.length),
      text && members.length === 0 ? empty('No session matches') : agentList(team, shown), more),
  ];
}

export function overlapList(team, overlaps) {
  return overlaps.length > 0 && h('ul.overlaps', { 'aria-label': 'Overlaps' }, overlaps.map((changed) => h('li', { key: changed },
    icon('overlap', 'warn'), symbolChip(changed, 'warn'), h('span', 'is being changed by ', names(team.changers.get(changed))))));
}

export function names(members) {
  const listed = members.slice(0, mostNames).map(({ agent, suffix }) => agentName(agent, suffix));
  if (members.length > mostNames) listed.push(`${number(members.length - mostNames)} more`);
  return listed.map((name, i) => [i > 0 && (i === listed.length - 1 ? ' and ' : ', '), name]);
}

export function agentList(team, members) {
  if (members.length === 0) {
    return empty('No agent is at work', 'Start one with ', h('code', 'agentmesh work DIR --intent TEXT'), ', or connect a tool with ', h('code', 'agentmesh mcp config'), '.');
  }
  return h('ul.rows', members.map((member) => agentRow(team, member)));
}

function agentRow(team, { alias, agent, suffix, intent, nodeId, changing }) {
  const [shown, more] = paged(`changing ${alias}`, changing, 100, 4);
  const chip = (changed) => (team.changers.get(changed).length > 1 ? symbolChip(changed, 'warn', [icon('overlap'), spoken('Overlap: ')]) : symbolChip(changed));
  return h('li.row.session', { key: alias },
    avatar(agent),
    h('div.who',
      h('div.line', agentName(agent, suffix), h('span.dim.small', { title: nodeId }, 'on ', h('span.mono', nodeName(nodeId)))),
      h('bdi.dim.one-line', { title: clip(intent, 1000) }, clip(intent, 300))),
    h('div.chips', changing.length > 0 ? [shown.map(chip), more] : h('span.dim.small', 'No changes yet')));
}
