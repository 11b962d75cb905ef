// Where the viewer is. It lives in the fragment, which no server gets.

export const route = (hash = location.hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));

/** The address of a page, in the present codebase unless `details` names another. */
export function link(page, details = {}) {
  const fields = Object.entries({ page, codebase: route().codebase, ...details });
  return `#${new URLSearchParams(fields.filter(([, value]) => value))}`;
}

/** Names the codebase in the address, so that one imported later does not take its place. */
export function pin(codebase) {
  if (!route().codebase) history.replaceState(null, '', link(route().page, { ...route(), codebase }));
}

// A sign-in link names no page, and often opens in another tab than the address that someone was given.
const wantedKey = 'agentmesh.wanted';
const wantedFor = 15 * 60_000;

/** Remembers the address that a viewer who is signed out has come for. */
export function keepWanted() {
  if (route().page) localStorage.setItem(wantedKey, JSON.stringify({ hash: location.hash, until: Date.now() + wantedFor }));
}

export const forgetWanted = () => localStorage.removeItem(wantedKey);

/** Returns a sign-in link's ticket. The address becomes the link's own page, or else the one that it replaced, or the one that was wanted. */
export function takeTicket(left = {}) {
  const { ticket, ...own } = route();
  if (!ticket) return '';
  const wanted = JSON.parse(localStorage.getItem(wantedKey));
  const { ticket: _, ...fields } = [own, left, wanted?.until > Date.now() && route(wanted.hash)].find((at) => at?.page) ?? own;
  history.replaceState(null, '', `${location.pathname}#${new URLSearchParams(fields)}`);
  return ticket;
}
