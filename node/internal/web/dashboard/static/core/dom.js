// Describes elements, and brings the document in line with a description.
//
// This is the only way into the document. Strings become text nodes and
// attribute values, through visible(), and are never parsed as markup.
import { visible } from './text.js';

const svg = 'http://www.w3.org/2000/svg';

class View {
  constructor(selector, props, children) {
    Object.assign(this, { selector, props, children });
  }
}

/**
 * h('a.chip', {href}, 'text', [children]). The props may be left out. `key`
 * keeps an element with its item as a list changes, and so its focus and its
 * selection. `created` is called once with the element, when the page is drawn.
 * Children that are false, null or '' are dropped.
 */
export function h(selector, ...rest) {
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  const children = rest.flat(Infinity).filter((child) => child || child === 0);
  return new View(selector, props, children.map((child) => (child instanceof View ? child : String(child))));
}

const drawn = new WeakMap(); // from a node to its identity among its siblings, and its view

export function render(parent, views) {
  const identities = identify(views);
  const wanted = new Set(identities);
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const identity = drawn.get(node)?.identity;
    if (wanted.has(identity)) kept.set(identity, node);
    else node.remove();
  }
  let next = parent.firstChild;
  views.forEach((view, i) => {
    const node = kept.get(identities[i]) ?? create(view, parent);
    if (!drawn.has(node) && view.props?.created) queueMicrotask(() => view.props.created(node));
    update(node, drawn.get(node)?.view, view);
    drawn.set(node, { identity: identities[i], view });
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  });
}

function identify(views) {
  const seen = new Map();
  return views.map((view) => {
    const kind = view instanceof View ? `${view.selector} ${view.props.key}` : '';
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return `${seen.get(kind)} ${kind}`;
  });
}

function create(view, parent) {
  if (!(view instanceof View)) return document.createTextNode('');
  const [tag] = view.selector.split('.');
  return tag === 'svg' || parent.namespaceURI === svg ? document.createElementNS(svg, tag) : document.createElement(tag);
}

function update(node, old, view) {
  if (old === view) return;
  if (!(view instanceof View)) {
    node.data = visible(view);
    return;
  }
  const before = old ? attributes(old) : {};
  const after = attributes(view);
  for (const name of Object.keys({ ...before, ...after })) {
    if (before[name] !== after[name]) set(node, name, after[name]);
  }
  render(node, view.children);
  // Once someone has chosen, a select no longer follows its attributes.
  if (node instanceof HTMLSelectElement && before.value !== after.value) node.value = after.value;
}

function attributes({ selector, props: { key, created, ...props } }) {
  const classes = [...selector.split('.').slice(1), props.class].filter(Boolean);
  return { ...props, class: classes.join(' ') || null };
}

function set(node, name, value) {
  if (name.startsWith('on')) node[name] = value;
  else if (value === false || value === null || value === undefined) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? '' : visible(String(value)));
}
