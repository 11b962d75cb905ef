// Small pieces that several views share.
import { entireFile, splitTarget } from '../core/codebase.js';
import { h } from '../core/dom.js';
import { live } from '../core/live.js';
import { link } from '../core/route.js';
import { local, redraw } from '../core/screen.js';
import { clip, duration, number } from '../core/text.js';
import { icon } from './icons.js';

const hues = 8;

export const card = (title, aside, ...body) => h('section.card', { key: title, 'aria-label': title },
  h('header', h('h2', title), aside && h('div.aside', aside)), body);

export const heading = (title, ...details) => h('div.heading', h('h1', title), details);

export const badge = (text, tone) => h('span.badge', { class: tone }, text);

export const empty = (title, ...advice) => h('div.empty', h('strong', title), advice.length > 0 && h('p', advice));

export const notice = (tone, ...content) => h('p.notice', { class: tone }, icon('warning'), h('span', content));

/** Shows a reading's value through `show`, under the error that may have left it old. */
export function loaded({ value, error }, show) {
  if (!value && live.lost) return empty('Not known', 'This was not read before the connection was lost.');
  if (!value && !error) return h('div.loading', 'Loading…');
  // The banner tells of a lost connection.
  return [error && !live.lost && notice('bad', error.message, value && ' This is its last answer.'), value && show(value)];
}

/** The first `step` items, and a button for more if there are any. */
export function paged(name, items, step, first = step) {
  const state = local(`shown ${name}`, { most: first });
  const left = items.length - state.most;
  const onclick = () => {
    state.most += step;
    redraw();
  };
  const label = left > step ? `Show ${number(step)} more of ${number(left)}` : `Show ${number(left)} more`;
  return [items.slice(0, state.most), left > 0 && h('button.more', { type: 'button', onclick }, label)];
}

export function avatar(agent) {
  const hash = [...agent].reduce((sum, char) => (sum * 31 + char.codePointAt(0)) % 65521, 7);
  const initials = (agent.match(/[\p{L}\p{N}]{1,2}/u)?.[0] ?? '?').toUpperCase();
  return h('span.avatar', { class: `hue-${hash % hues}`, 'aria-hidden': 'true' }, initials);
}

/** bdi keeps a name that is written right to left from reordering the words around it. */
export const agentName = (agent, suffix) => h('bdi.agent', agent, suffix && h('span.dim', suffix));

export function ago(time) {
  const age = Date.now() - Date.parse(time);
  return h('time', { datetime: time, title: new Date(time).toLocaleString() }, age < 60_000 ? 'just now' : `${duration(age)} ago`);
}

/** A FILE::SYMBOL that leads to its graph. */
export function symbolChip(changed, tone, mark) {
  const { path, name } = splitTarget(changed);
  const props = { key: changed, class: tone, title: clip(changed, 1000) };
  if (name === entireFile) return h('span.chip', props, mark, h('bdi', clip(path, 200)));
  return h('a.chip', { ...props, href: link('symbols', { symbol: changed }) },
    mark, h('bdi', clip(name, 200)), h('bdi.dim', clip(path.split('/').pop(), 100)));
}

/** Terms with their values. A pair with no value is left out. */
export const facts = (...pairs) => h('dl.facts', pairs.filter(([, value]) => value).map(([term, value]) => h('div', { key: term }, h('dt', term), h('dd', value))));

/** For screen readers, what others see as a colour or an icon. */
export const spoken = (text) => h('span.spoken', text);
