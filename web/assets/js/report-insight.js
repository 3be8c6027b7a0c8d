// What explains a report's numbers: where the GPUs' time went, the roofline, and what the advisor did.

/** @import {JobLink, Report, Share} from './types.js' */

import { h } from './dom.js';
import { capital, count, number, share, whole } from './format.js';
import { table } from './table.js';
import { badge, card, maybeLink, meter } from './widgets.js';

const KERNELS_SHOWN = 15;
const KIND_NAMES = new Map([['gemm', 'GEMM'], ['moe', 'MoE']]);

/** @param {string} kind */
const kindName = (kind) => KIND_NAMES.get(kind) ?? capital(kind);

/** @param {Share[]} shares */
export const shareBars = (shares) => h('div', { class: 'stages' }, shares.map(({ kind, share_pct: percent }) =>
  [h('span', {}, kindName(kind)), meter(kindName(kind), percent / 100), h('span', { class: 'num' }, share(percent / 100))]));

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 */
export function profileCard({ id, profile }, jobLink) {
  if (!profile) return null;
  const job = jobLink(profile.job);
  /**
   * @param {string} name
   * @param {number} at
   */
  const trace = (name, at) => h('li', {}, maybeLink(job && `/api/v1/sessions/${encodeURIComponent(id)}/jobs/${profile.job}/traces/${at}`, name));
  return card('GPU time', ['The baseline under the engine’s own profiler, in ', maybeLink(job, `job ${profile.job}`), '. Profiling slows the engine down, so this boot has no score.'],
    shareBars(profile.kinds),
    table([
      { title: 'Kernel', look: 'wide', cell: ({ name, shapes }) => [h('code', {}, name), shapes.length > 0 && h('small', { class: 'mono' }, shapes.join(' '))] },
      { title: 'Kind', cell: ({ kind }) => kindName(kind) },
      { title: 'Share', look: 'num', cell: (kernel) => share(kernel.share_pct / 100) },
      { title: 'Time (ms)', look: 'num', cell: (kernel) => number(kernel.total_ms) },
      { title: 'Calls', look: 'num', cell: (kernel) => whole(kernel.calls) },
    ], profile.kernels.slice(0, KERNELS_SHOWN)),
    h('details', {}, h('summary', {}, count(profile.traces.length, 'trace')), h('ul', { class: 'bare' }, profile.traces.map(trace))));
}

/** @param {Report} report */
export function rooflineFact({ roofline: { ceiling, bound_by: bound, reached_pct: reached, unknown }, evidence }) {
  if (ceiling === null) return evidence.gpus.length > 0 && unknown && `Unknown: ${unknown}`;
  return `${capital(bound ?? '')} caps decoding at about ${whole(ceiling)} tok/s${reached === null ? '' : `; the best launch reaches ${whole(reached)}% of that`}`;
}

/** @param {Report} report */
export function advisorCard({ advisor }) {
  return advisor.length > 0 && card('Advisor', 'What a language model proposed. Its variants must pass the same checks as any other.', table([
    { title: 'After', look: 'short', cell: (asked) => count(asked.after_trials, 'trial') },
    { title: 'Answer', look: 'wide', cell: ({ error, accepted, refused }) => h('ul', { class: 'bare' },
      error && h('li', {}, badge('bad', 'Failed'), ' ', error),
      accepted.map((name) => h('li', {}, badge('good', 'Added'), ' ', h('code', {}, name))),
      refused.map((why) => h('li', {}, badge('warn', 'Refused'), ' ', why))) },
    { title: 'Tokens', look: 'num', cell: (asked) => whole(asked.tokens) },
  ], advisor));
}
