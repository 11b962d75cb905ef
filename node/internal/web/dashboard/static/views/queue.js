// The merges that wait for gates, and the runs on each node.
import { queue } from '../core/codebase.js';
import { h } from '../core/dom.js';
import { clip, count, duration, nodeName, number, sentence } from '../core/text.js';
import { icon } from './icons.js';
import { agentName, badge, card, empty, loaded, paged } from './parts.js';

export function queueCard(codebase) {
  const reading = queue(codebase);
  const totals = reading?.value && h('span', { title: 'Since this leader was elected' },
    `${count(reading.value.totalRuns, 'run')} · ${number(reading.value.totalRejected)} rejected · ${number(reading.value.totalFlakes)} flaky`);
  return card('Queue', totals, reading ? loaded(reading, entries) : empty('Unknown', 'The leader keeps the queue, and there is none.'));
}

function entries({ merges, runs }) {
  const runOf = new Map(runs.map((run) => [run.changesetId, run]));
  const queued = new Set(merges.map((merge) => merge.changesetId));
  const [shown, more] = paged('queue', [...merges, ...runs.filter((run) => !queued.has(run.changesetId))], 20, 5);
  if (shown.length === 0) return empty('Nothing waits for gates');
  return [h('ol.rows', shown.map((entry) => row(entry, runOf.get(entry.changesetId)))), more];
}

/** An entry with no stage is an agent's own Verify, or with no changeset a try of the head. */
function row({ changesetId, agent, intent, stage, reason, waitedMs }, run) {
  const running = stage ? stage.startsWith('verifying') : run.place === 0;
  const where = run && `${run.place === 0 ? 'Running' : `Number ${run.place} in line`} on ${nodeName(run.nodeId)}.`;
  return h('li.row', { key: changesetId || 'head' },
    running ? icon('running', 'accent') : icon('waiting', 'dim'),
    h('div.grow',
      h('div.line', changesetId ? agentName(agent) : 'The head', badge(stage ?? (changesetId ? 'own check' : 'try'), running && 'accent')),
      intent && h('bdi.one-line', clip(intent, 300)),
      h('div.dim.small', [reason && sentence(reason), where].filter(Boolean).join(' '))),
    waitedMs && h('span.dim.small', duration(Number(waitedMs))));
}
