// Shows a parsed patch. However large it is, a bounded part is drawn until the viewer asks for more.
import { h } from '../core/dom.js';
import { changedSpan } from '../core/patch.js';
import { count, number } from '../core/text.js';
import { empty, paged } from './parts.js';

const [filesAtOnce, rowsAtOnce, rowsPerFile, moreRows] = [50, 1500, 300, 1000];
const longestLine = 2000;
const rowClasses = { '+': 'added', '-': 'removed', ' ': '', '@': 'hunk', '\\': 'remark' };

export function diffView(files) {
  if (files.length === 0) return h('div.card', empty('No file changed'));
  const [shown, more] = paged('files', files, filesAtOnce);
  let room = rowsAtOnce;
  return h('div.stack.diff', shown.map((file, i) => {
    const first = Math.min(file.rows.length, rowsPerFile, room);
    room -= first;
    return file.path ? fileView(file, ...paged(`file ${i}`, file.rows, moreRows, first)) : h('p.dim.mono.small', file.notes);
  }), more && h('div.card', more));
}

const tables = new WeakMap(); // from a file to its rows as last drawn

function fileView(file, rows, more) {
  if (tables.get(file)?.length !== rows.length) tables.set(file, { length: rows.length, view: h('div.code', rowViews(rows)) });
  return h('details.card.file', { open: true },
    h('summary',
      h('bdi.mono.grow', file.path),
      h('span.dim.small', file.notes.join(', ')),
      file.added > 0 && h('span.good.mono.small', `+${number(file.added)}`),
      file.removed > 0 && h('span.bad.mono.small', `−${number(file.removed)}`)),
    tables.get(file).view, more);
}

function rowViews(rows) {
  const partners = pair(rows);
  return rows.map((row) => h('div.code-row', { class: rowClasses[row.sign] },
    lineNumber(row.before), lineNumber(row.after),
    h('span.sign', '+-'.includes(row.sign) && row.sign),
    codeText(row.text, partners.get(row)?.text)));
}

/** Matches lines one to one where a run of them was replaced by as many. */
function pair(rows) {
  const partners = new Map();
  const endOfRun = (sign, from) => {
    let end = from;
    while (rows[end]?.sign === sign) end++;
    return end;
  };
  for (let start = 0; start < rows.length;) {
    const middle = endOfRun('-', start);
    const end = endOfRun('+', middle);
    for (let i = 0; end - middle === middle - start && start + i < middle; i++) {
      partners.set(rows[start + i], rows[middle + i]).set(rows[middle + i], rows[start + i]);
    }
    start = Math.max(end, start + 1);
  }
  return partners;
}

/** A file's text, or a part of it that starts at a line. */
export function sourceView(text, firstLine, atOnce) {
  const [shown, more] = paged('source', text.replace(/\n$/, '').split('\n'), 500, atOnce);
  return [h('div.code.source', shown.map((each, i) => h('div.code-row', lineNumber(firstLine + i), codeText(each)))), more];
}

const lineNumber = (line) => h('span.line-number', { 'aria-hidden': 'true' }, line);

/** One line of code, with what differs from its other version marked. */
function codeText(line, other) {
  const whole = line.replace(/\r$/, '');
  const text = whole.slice(0, longestLine);
  const span = other !== undefined && changedSpan(text, other.replace(/\r$/, '').slice(0, longestLine));
  return h('span.text',
    span && span[0] < span[1] ? [text.slice(0, span[0]), h('mark', text.slice(...span)), text.slice(span[1])] : text,
    whole !== text && h('em.warn', ` … and ${count(whole.length - text.length, 'more character')}`),
    whole !== line && h('span.line-end', '␍'));
}
