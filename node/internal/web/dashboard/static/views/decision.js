// Grants or denies an open escalation, and then tells what came of it. The node decides whether this token may.
//
// A request's content never changes, and a decision names the request. So it covers what was drawn above it, or is refused.
import { call } from '../core/api.js';
import { read } from '../core/data.js';
import { h } from '../core/dom.js';
import { live } from '../core/live.js';
import { link } from '../core/route.js';
import { local, redraw } from '../core/screen.js';
import { clip, count, sentence } from '../core/text.js';
import { ago, notice } from './parts.js';

const heldOutcomes = {
  waiting: ['', 'The change waits.'],
  landing: ['accent', 'The change is going through the gates.'],
  gates_failed: ['bad', 'The change did not land: it failed its gates.'],
  conflict: ['bad', 'The change did not land: it has a conflict.'],
  stopped: ['warn', 'The change has not landed: the policy stops it for another reason.'],
  withdrawn: ['', 'The change did not land: its agent withdrew it.'],
};

export function decisionCard(e) {
  const state = local(`decision ${e.id}`, { busy: false, problem: '', sawOpen: false, tried: '', refused: false });
  state.sawOpen ||= e.state === 'open';
  return e.state === 'open' ? decisionForm(e, state) : outcome(e, state);
}

function decisionForm({ codebase, id, choices, grantable, decider, held, unshown }, state) {
  const decide = async (label, { form }) => {
    if (state.busy) return;
    const [fields, grant] = [new FormData(form), label === 'Grant'];
    const workId = (grant && fields.get('choice')) || '';
    state.problem = grant && choices.length > 0 && !workId ? 'Choose the work item to grant.' : '';
    state.busy = !state.problem;
    redraw();
    if (!state.busy) return;
    Object.assign(state, { tried: label, refused: false });
    try {
      // It stays busy until the stream tells of the decision, which takes the form away.
      await call('Decide', { codebase, id, grant, workId, note: fields.get('note') });
    } catch (error) {
      const doubt = error.passing ? ' If the decision was made all the same, it will show here.' : '';
      Object.assign(state, { busy: false, refused: !error.passing, problem: sentence(error.message.replace(/^\w+_\w+: /, '')) + doubt });
    }
    redraw();
  };
  // Neither button submits, so Enter in the note decides nothing.
  const button = (label, tone) => h('button.button', {
    type: 'button', class: tone, disabled: live.lost || !live.status.leaderId, 'aria-busy': state.busy && 'true',
    onclick: ({ currentTarget }) => decide(label, currentTarget),
  }, label);
  const effect = held ? 'A grant lands exactly this change, together with any other work that is named above, if they pass the gates.' : 'After a grant, the agent can go on with exactly this.';
  return h('form.card.detail.decision', { 'aria-label': 'Decision', onsubmit: (event) => event.preventDefault() },
    h('h2', 'Your decision'),
    unshown.length > 0 && notice('warn', `A grant also covers ${count(unshown.length, 'file')} that the diff cannot show, being binary or too large: `, h('bdi.mono', clip(unshown.join(', '), 2000))),
    choices.length > 0 && choiceList(codebase, choices),
    h('label.field', 'Note for the agent and the audit record (optional)', h('input', { name: 'note', autocomplete: 'off' })),
    h('p.dim.small', grantable ? effect : 'No grant can lift this stop.', ` A decision is final, and takes the ${decider} role.`),
    h('div.actions', button('Deny', 'danger'), grantable && button('Grant', 'primary')),
    h('div', { role: 'alert' }, state.problem && notice('bad', state.problem)));
}

function choiceList(codebase, choices) {
  const titles = new Map(read('ListWork', { codebase }).value?.items.map(({ id, title }) => [id, title]));
  return h('fieldset', h('legend', 'Which work item?'), choices.map((choice) => h('label.line', { key: choice },
    h('input', { type: 'radio', name: 'choice', value: choice }), h('span.mono.dim', choice), h('bdi', titles.get(choice)))));
}

function outcome(e, { sawOpen, tried, refused }) {
  // It takes the place of the form, and so the focus that was in that.
  const created = (element) => sawOpen && document.activeElement === document.body && element.focus();
  const verdict = e.state === 'denied' ? 'Denied' : 'Granted';
  let surprise = null;
  if (refused) surprise = notice('bad', h('strong', `Your ${tried} did not count. `), e.decidedBy ? `It was ${verdict.toLowerCase()} by ${e.decidedBy} first, and that is final.` : 'The request had ended before it.');
  else if (sawOpen && !tried && e.decidedBy) surprise = notice('warn', `It was ${verdict.toLowerCase()} by ${e.decidedBy} while you had it open.`);
  return h('section.card.detail', { 'aria-label': 'Outcome', tabindex: -1, created },
    h('h2', 'Outcome'),
    h('div', { role: 'alert' }, surprise),
    e.decidedBy && h('p', h('strong', verdict), ` by ${e.decidedBy}, `, ago(e.decidedAt), e.note ? [': ', h('bdi', e.note)] : '.'),
    h('div.stack', { role: 'status' }, aftermath(e)));
}

function aftermath({ state, replacedBy, decidedBy, held }) {
  if (replacedBy) return replacement(replacedBy);
  if (!decidedBy) return h('p', 'The agent no longer waits for this.');
  if (state === 'denied') return h('p.dim', 'The change does not land. The agent gets the note at its next try.');
  if (held?.state === 'landed') return h('p.good', 'The change has landed as ', h('a', { href: link('merges', { version: held.version }) }, held.version), '.');
  if (!held) return h('p.dim', { granted: 'The agent can go on, once it repeats its call.', used: 'The agent has used the grant.' }[state] ?? 'The agent did not use the grant.');
  const [tone, text] = heldOutcomes[held.state] ?? ['', ''];
  return [h('p', { class: tone }, text), held.detail && held.state !== 'landing' && h('pre.output', { tabindex: 0 }, held.detail)];
}

/** Says that what is on the page is no longer what the agent asks for. */
export const replacement = (id) => notice('warn', h('strong', 'The agent has changed this since. '), 'This is the old content, which no decision can land now. ',
  h('a.onward', { href: link('escalations', { id }) }, 'Review the new request'));
