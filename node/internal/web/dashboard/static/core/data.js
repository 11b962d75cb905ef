// Holds the replies that are on the screen, and asks again when they are out of date.
// Those of other pages stay a while, to be shown if the connection is lost.
import { call } from './api.js';
import { live } from './live.js';
import { redraw } from './screen.js';

// A call rests for several times as long as it took, so a busy node is asked less often.
const [restFactor, shortestRest, longestRest] = [4, 500, 5000];
const retryRest = 2000;
const [mostSpares, sparePeriod] = [30, 30_000];

// The least recently wanted comes first.
const readings = new Map();

function want(method, request, revision) {
  const key = method + JSON.stringify(request);
  const reading = readings.get(key) ?? {};
  readings.delete(key);
  readings.set(key, Object.assign(reading, { wanted: `${live.epoch} ${revision}` }));
  if (reading.answered === reading.wanted && live.heardAt > reading.trueAt) reading.trueAt = live.heardAt;
  return reading;
}

const isDue = (reading) => !reading.busy && !live.lost && reading.asked !== reading.wanted;

/**
 * Returns the latest `value` or `error` of a call; neither before its first
 * answer. The call is made again whenever `revision` differs.
 */
export function read(method, request, revision = '') {
  const reading = Object.assign(want(method, request, revision), { used: true });
  if (isDue(reading)) refresh(reading, method, request);
  // An old spare would be replaced in a moment, under the eyes of someone who has begun to read it.
  reading.spare &&= reading.answered !== reading.wanted;
  return reading.spare && !live.lost && !reading.error ? {} : reading;
}

/** Keeps a fairly recent reply for a page that is not in view. */
export function keepSpare(method, request, revision) {
  const reading = want(method, request, revision);
  if (isDue(reading) && !reading.used && !(Date.now() - reading.askedAt < sparePeriod)) refresh(reading, method, request);
}

async function refresh(reading, method, request) {
  const [started, asked] = [performance.now(), reading.wanted];
  Object.assign(reading, { busy: true, asked, askedAt: Date.now() });
  let rest = retryRest;
  try {
    Object.assign(reading, { value: await call(method, request), error: null, answered: asked, trueAt: new Date(), spare: false });
    rest = Math.min(Math.max(restFactor * (performance.now() - started), shortestRest), longestRest);
  } catch (error) {
    // What a passing failure leaves is shown beside the error.
    Object.assign(reading, error.passing ? { error, asked: null } : { error, value: null });
  }
  redraw();
  setTimeout(() => {
    reading.busy = false;
    if (reading.asked !== reading.wanted) redraw();
  }, rest);
}

/** When the oldest of what the views have read in this drawing was last known to be true. */
export const oldestNews = () => new Date(Math.min(live.heardAt, ...[...readings.values()].filter(({ used, value }) => used && value).map(({ trueAt }) => trueAt)));

/** Makes spares of what no view has read since the last sweep, and drops the oldest. */
export function sweep() {
  const unused = [...readings].filter(([, reading]) => !reading.used);
  for (const [, reading] of unused) reading.spare = true;
  for (const [key] of unused.slice(0, -mostSpares)) readings.delete(key);
  for (const reading of readings.values()) reading.used = false;
}

/** What one token has read is not for the next. */
export const forgetReadings = () => readings.clear();

/** Wraps a function of a reply, so that it runs once for each. */
export function derived(compute) {
  const results = new WeakMap();
  return (reply) => {
    if (!results.has(reply)) results.set(reply, compute(reply));
    return results.get(reply);
  };
}
