// What has landed: the list of versions, and one version with its evidence and diff.
import { target, versions } from '../core/codebase.js';
import { derived, read } from '../core/data.js';
import { h } from '../core/dom.js';
import { parsePatch } from '../core/patch.js';
import { link } from '../core/route.js';
import { local } from '../core/screen.js';
import { count, fromBase64, nodeName } from '../core/text.js';
import { diffView } from './diff.js';
import { icon } from './icons.js';
import { agentName, ago, badge, card, empty, facts, heading, loaded, notice, paged, spoken, symbolChip } from './parts.js';

const filesOf = derived((reply) => parsePatch(fromBase64(reply.patch)));
const changeMarks = new Map([['added', ['+', 'good']], ['deleted', ['−', 'bad']]]);

export function mergesPage(codebase, { version, before }) {
  // The head at the time of arrival, so that a landing does not replace what is being read.
  const shown = version ?? local('version', before ? `v${before.slice(1) - 1}` : codebase.version);
  return [
    heading('Merges', version && h('a.back', { href: link('merges', { before }) }, 'All merges')),
    h('div.split', { class: version && 'chosen' },
      card('Versions', before && h('a', { href: link('merges') }, 'Newest'), loaded(versions(codebase, before), (reply) => {
        const oldest = reply.versions.at(-1)?.version ?? 'v1';
        return [versionList(reply.versions, shown, before), oldest !== 'v1' && h('a.more', { href: link('merges', { before: oldest }) }, 'Older')];
      })),
      h('div.stack', { key: shown }, loaded(read('GetVersion', { codebase: codebase.name, version: shown }), versionDetail))),
  ];
}

export function versionList(list, current, before) {
  return h('ol.rows', list.map(({ version, subject, agent, time, verified, whyUnverified }) => h('li', { key: version },
    h('a.row.version', { href: link('merges', { version, before }), 'aria-current': version === current && 'true' },
      h('span', { title: verified ? 'The gates passed on exactly this tree' : `Unverified: ${whyUnverified}` },
        verified ? [icon('passed', 'good'), spoken('Verified: ')] : icon('commit', 'dim')),
      h('span.mono.number', version),
      h('bdi.one-line.grow', subject),
      h('span.by.dim.small', version === 'v1' ? 'imported' : agentName(agent), ' · ', ago(time))))));
}

function versionDetail(reply) {
  const { info, message, symbols, evidence, patchTruncated } = reply;
  // The subject and the trailers are shown apart.
  const body = message.replace(/^.*/, '').replace(/\n\nAgent: .*\nIntent: .*\nChangeset: .*\n$/, '').trim();
  const [chips, more] = paged('symbols', symbols, 100, 12);
  return [
    h('section.card.detail', { 'aria-label': 'Version' },
      h('div.line', badge(info.version, 'accent'), h('h2.title', h('bdi', info.subject))),
      body && h('p.prose', body),
      facts(
        ['Agent', info.agent && agentName(info.agent)],
        ['Intent', info.intent !== info.subject && info.intent],
        ['Landed', ago(info.time)],
        ['Commit', h('span.mono', info.commit)],
        ['Symbols', chips.length > 0 && h('div.chips', chips.map(changeChip), more)])),
    evidence && evidenceCard(evidence, info),
    patchTruncated && notice('warn', 'The diff is too large to send whole, and its end is missing. ', h('code', 'git clone'), ' the codebase to see all of it.'),
    info.version === 'v1' ? card('Changes', null, empty('This is the import', 'It has no earlier version to compare with.')) : diffView(filesOf(reply)),
  ];
}

function changeChip({ filePath, symbolName, changeType }) {
  const [mark, tone] = changeMarks.get(changeType) ?? [];
  return symbolChip(target(filePath, symbolName), tone, mark && [h('span', { 'aria-hidden': 'true' }, mark), spoken(`${changeType}: `)]);
}

function evidenceCard({ profile, nodeId, environment, steps }, { verified, whyUnverified }) {
  const tones = { passed: 'good', failed: 'bad', skipped: 'dim' };
  return card('Evidence', `${profile} · ${count(steps.length, 'step')}`,
    h('div.summary',
      h('p', verified ? 'The gates ran on exactly this tree.' : `Unverified: ${whyUnverified}.`),
      h('p.dim.small', `Node ${nodeName(nodeId)} · ${environment}`)),
    h('ul.steps', steps.map(({ name, status, required, output, log }) => h('li', { key: name, class: output && 'wide' },
      h('div.line', icon(status, tones[status]), h('bdi.mono', name), h('span.small', { class: tones[status] }, status),
        !required && status !== 'skipped' && badge('optional')),
      output && h('pre.output', { tabindex: 0 }, output),
      output && log && h('p.dim.small', h('a', { href: link('log', { id: log }) }, 'The whole output'), ', or ', h('code', `agentmesh gates --log ${log}`))))));
}
