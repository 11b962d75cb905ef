// What several views read of a codebase, and what puts each out of date.
import { derived, keepSpare, read } from './data.js';
import { live } from './live.js';

export const entireFile = '<entire file>';
export const versionsAtOnce = 30;
// The queue lives in the leader's memory and sends no events.
const queuePeriod = 2000;
const queueTick = () => Math.floor(Date.now() / queuePeriod);

/** The viewer's identity and role, and the policy. */
export const orientation = ({ name, version }) => read('GetOrientation', { codebase: name }, version);

/** A session's state also follows the queue and the time. */
export const sessions = ({ name }) => read('ListSessions', { codebase: name }, `${live.sessionChanges.get(name)} ${live.status.appliedIndex} ${queueTick()}`);

export const versions = ({ name, version }, before, get = read) => get('ListVersions', { codebase: name, limit: versionsAtOnce, before }, before ? '' : version);

export const board = ({ name }, get = read) => get('GetBoard', { codebase: name }, live.status.appliedIndex);

/** Gives each page something to show, should the connection be lost before it is opened. */
export function keepSpares(codebase) {
  versions(codebase, undefined, keepSpare);
  board(codebase, keepSpare);
}

/** Null while there is no leader to ask. */
export function queue({ name, version }) {
  return live.status.leaderId ? read('GetQueue', { codebase: name }, `${version} ${queueTick()}`) : null;
}

/** Null for an agent's token, which may not read them. */
export function escalations(codebase, all = false) {
  const { value, error } = orientation(codebase);
  if (!value && !error) return {};
  return value?.role === 'agent' ? null : read('ListEscalations', { codebase: codebase.name, all }, live.status.appliedIndex);
}

export const target = (path, name) => `${path}::${name}`;

/** A symbol's name may hold "::" too, as Rust's do. */
export function splitTarget(text) {
  const at = text.indexOf('::');
  return at < 0 ? { path: '', name: text } : { path: text.slice(0, at), name: text.slice(at + 2) };
}

const byName = new Intl.Collator('en', { numeric: true }).compare;

const byUrgency = ['waiting', 'conflict', 'failed', 'verifying', 'queued', 'working', 'idle'];

export const needsPerson = (state) => byUrgency.indexOf(state) < 3;

/**
 * Who changes what, from a list of sessions. The order is by need of attention
 * and then by name, so that rows keep still while agents write.
 */
export const crew = derived(({ sessions: listed, overlaps, total, totalOverlaps, states }) => {
  const members = listed.map((session) => ({ ...session })).sort((a, b) => byName(a.agent, b.agent) || byName(a.alias, b.alias));
  const namesakes = Map.groupBy(members, (member) => member.agent);
  const overlapAt = new Map(overlaps.map((overlap) => [overlap.symbol, overlap]));
  const changers = new Map();
  for (const member of members) {
    member.suffix = namesakes.get(member.agent).length > 1 ? `.${member.alias}` : '';
    member.changing = member.changing.toSorted((a, b) => overlapAt.has(b) - overlapAt.has(a));
    member.busyness = overlapAt.has(member.changing[0]) + (member.changing.length > 0);
    for (const changed of member.changing) {
      if (!changers.has(changed)) changers.set(changed, []);
      changers.get(changed).push(member);
    }
  }
  members.sort((a, b) => byUrgency.indexOf(a.state) - byUrgency.indexOf(b.state) || b.busyness - a.busyness);
  const inNeed = byUrgency.filter(needsPerson).reduce((sum, state) => sum + (states[state] ?? 0), 0);
  return { members, byAlias: new Map(members.map((member) => [member.alias, member])), changers, overlaps, overlapAt, total, totalOverlaps, inNeed, idle: states.idle ?? 0 };
});
