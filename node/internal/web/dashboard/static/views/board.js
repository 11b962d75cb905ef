// The plan: work items in a column for each stage.
import { board } from '../core/codebase.js';
import { h } from '../core/dom.js';
import { link } from '../core/route.js';
import { clip, number, sentence } from '../core/text.js';
import { agentLink, dollars, itemPage, landingLinks, stageIcon } from './item.js';
import { ago, badge, card, empty, heading, loaded, notice, paged } from './parts.js';

const columns = [
  { id: 'ready', title: 'Ready', none: 'Nothing is ready' },
  { id: 'working', title: 'Working', none: 'No agent is at work' },
  { id: 'waiting', title: 'Waiting for a person', none: 'Nothing needs a person' },
  { id: 'landed', title: 'Landed', none: 'Nothing has landed yet' },
];
const blocked = { id: 'blocked', title: 'Behind other items' };

export function boardPage(codebase, at) {
  if (at.id) return itemPage(codebase, at);
  return [heading('Board'), loaded(board(codebase), stages)];
}

function stages({ status, items }) {
  if (items.length === 0) {
    return [pause(status), h('div.card', empty('No work items', 'Add some with ', h('code', 'agentmesh items import PLAN.md'), ', and start agents with ', h('code', 'agentmesh run'), '.'))];
  }
  const staged = Map.groupBy(items, (item) => item.stage);
  const unlanded = new Map(items.filter((item) => item.stage !== 'landed').map(({ id, title }) => [id, title]));
  const stage = (column) => stageCard(column, staged.get(column.id) ?? [], status[column.id], unlanded);
  return [
    pause(status),
    h('div.board', columns.map((column) => h('div.stack', { key: column.id, class: column.id }, stage(column), column.id === 'ready' && status.blocked > 0 && stage(blocked)))),
  ];
}

function pause({ pause: since }) {
  return since && notice('warn', h('strong', 'Agents are paused. '), `By ${since.by}, `, ago(since.at), since.reason ? [': ', h('bdi', sentence(since.reason)), ' '] : '. ',
    h('code', 'agentmesh resume'), ' lets them go on.');
}

function stageCard({ id, title, none }, items, total, unlanded) {
  const [shown, more] = paged(id, items, 30, 12);
  return card(title, number(total),
    items.length === 0 ? empty(none) : h('ol.rows', shown.map((item) => itemRow(item, unlanded))),
    more || (total > items.length && h('p.padded.dim.small', h('code', 'agentmesh items'), ` lists the other ${number(total - items.length)}.`)));
}

function itemRow(item, unlanded) {
  const ahead = item.stage === 'blocked' ? item.after.filter((id) => unlanded.has(id)) : [];
  const attempt = item.attempts.at(-1);
  const landed = item.stage === 'landed';
  // An item that was landed by hand has no attempt to name its commit.
  const landing = landed && item.landings.length > 0 && landingLinks(attempt?.version ? attempt : { version: item.landings.at(-1) });
  return h('li.row.item', { key: item.id },
    stageIcon(item.stage),
    h('div.grow',
      h('a.name', { href: link('board', { id: item.id }) }, h('bdi.two-lines', clip(item.title, 300))),
      ahead.length > 0
        ? h('span.dim.small.two-lines', 'After ', h('a', { href: link('board', { id: ahead[0] }) }, h('bdi', clip(unlanded.get(ahead[0]), 100))), ahead.length > 1 && ` and ${number(ahead.length - 1)} more`)
        : item.detail && h('bdi.small.two-lines', { class: item.stage === 'waiting' ? 'warn' : 'dim' }, clip(item.detail, 300)),
      h('div.line.dim.small',
        attempt && item.stage !== 'ready' && agentLink(item, attempt),
        landing,
        item.cost > 0 && h('span', dollars(item.cost)),
        !landed && item.priority !== 0 && badge(`priority ${item.priority}`),
        !landed && item.needs && badge(`needs ${clip(item.needs, 24)}`),
        !landed && attempt && (attempt.number > 1 || item.stage === 'ready') && badge(item.stage === 'ready' ? `tried ${attempt.number}×` : `attempt ${attempt.number}`))));
}
