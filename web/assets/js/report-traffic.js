// How each class of a mix fared, and each turn of a conversation.

/** @import {Metrics, Turn} from './types.js' */
/** @typedef {[title: string, metrics: Metrics | null][]} Arms */

import { h } from './dom.js';
import { NOTHING, number, share, whole } from './format.js';
import { metricTitle } from './metrics.js';
import { table } from './table.js';
import { card } from './widgets.js';

const CLASS_METRICS = ['request_throughput', 'output_throughput', 'median_ttft_ms', 'p99_ttft_ms', 'median_tpot_ms', 'p99_e2el_ms'];
/** The last row that the server keeps holds all later turns too. */
const LAST_TURN = 32;

/**
 * @param {Arms} arms
 * @param {string} hint
 */
const fromTo = (arms, hint) => (arms.length > 1 ? `${hint} Each figure goes from the ${arms.map(([title]) => title.toLowerCase()).join(' to the ')}.` : hint);

/** @param {Arms} arms */
export function classesCard(arms) {
  const names = [...new Set(arms.flatMap(([, metrics]) => Object.keys(metrics?.classes ?? {})))];
  return names.length > 0 && card('Classes', fromTo(arms, 'Each kind of request in the workload’s mix. They all ran together.'), table([
    { title: 'Class', look: 'wide', cell: (name) => h('strong', {}, name) },
    ...CLASS_METRICS.map((metric) => ({
      title: metricTitle(metric),
      look: 'num',
      cell: (/** @type {string} */ name) => arms.map(([, metrics]) => number(metrics?.classes?.[name]?.[metric])).join(' → '),
    })),
  ], names));
}

/** @param {Arms} arms */
export function turnsCard(arms) {
  const turns = [...new Set(arms.flatMap(([, metrics]) => metrics?.turns?.map(({ turn }) => turn) ?? []))].sort((a, b) => a - b);
  /** @type {(show: (row: Turn) => string) => (turn: number) => string} */
  const each = (show) => (turn) => arms.map(([, metrics]) => metrics?.turns?.find((row) => row.turn === turn)).map((row) => (row ? show(row) : NOTHING)).join(' → ');
  return turns.length > 0 && card('Turns', fromTo(arms, 'A prefix cache that works keeps TTFT flat while the prompts grow.'), table([
    { title: 'Turn', cell: (turn) => (turn === LAST_TURN ? `${turn} and later` : turn) },
    { title: 'Input tokens', look: 'num', cell: each(({ mean_input_tokens: tokens }) => (tokens === null ? NOTHING : whole(tokens))) },
    { title: 'Cached', look: 'num', cell: each((row) => share(row.cached_share)) },
    { title: metricTitle('median_ttft_ms'), look: 'num', cell: each((row) => number(row.median_ttft_ms)) },
    { title: metricTitle('p99_ttft_ms'), look: 'num', cell: each((row) => number(row.p99_ttft_ms)) },
  ], turns));
}
