// What a gate has printed, from whichever node ran it.
import { derived, read } from '../core/data.js';
import { h } from '../core/dom.js';
import { clip, fromBase64 } from '../core/text.js';
import { card, heading, loaded } from './parts.js';

const mostShown = 200_000;
const colours = /\x1b\[[\d;]*m/g;
const textOf = derived((reply) => fromBase64(reply.text).replace(colours, ''));
// The cause is nearly always at the end.
const toEnd = (element) => element.scrollTo(0, element.scrollHeight);

export function logPage(codebase, { id = '' }) {
  const reading = read('GetGateLog', { codebase: codebase.name, id });
  const long = reading.value && textOf(reading.value).length > mostShown;
  return [
    heading('Gate output'),
    card('Output', [long && 'This is its end. For all of it: ', h('code', `agentmesh gates --log ${clip(id, 40)}`)],
      loaded(reading, (reply) => h('pre.transcript', { key: id, tabindex: 0, created: toEnd }, textOf(reply).slice(-mostShown).toWellFormed()))),
  ];
}
