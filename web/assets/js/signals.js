// What an engine said of itself over a round, and what the report makes of it.

/** @import {Series} from './chart-marks.js' */
/** @import {Drawing} from './chart.js' */
/** @import {Glimpse, Report, Signals} from './types.js' */
/** @typedef {{label: string, look: string, course: Glimpse[]}} Arm */

import { line, marks, plane } from './chart-marks.js';
import { chart } from './chart.js';
import { h } from './dom.js';
import { number, share, whole } from './format.js';
import { extent } from './scale.js';
import { card, facts } from './widgets.js';

/** @type {[Exclude<keyof Glimpse, 'seconds'>, string, number][]} Each with what its values are multiplied by. */
const GAUGES = [['running', 'Requests running', 1], ['waiting', 'Requests waiting', 1], ['kv_cache', 'KV cache in use (%)', 100]];

/**
 * @param {Arm[]} arms
 * @param {typeof GAUGES[number]} gauge
 * @param {number} width
 * @returns {Drawing}
 */
function drawGauge(arms, [key, title, factor], width) {
  const curves = arms.map(({ label, look, course }) => ({
    /** @type {Series} */
    series: { label, look, shape: look === 'baseline' ? 'diamond' : 'circle' },
    points: course.flatMap((glimpse) => (glimpse[key] === null ? [] : { seconds: glimpse.seconds, value: glimpse[key] * factor })),
  }));
  const [all, height] = [curves.flatMap(({ points }) => points), 190];
  const { x, y, axes } = plane(width, height,
    { title: 'Seconds into the round', domain: extent([0, ...all.map(({ seconds }) => seconds)], 0.03) },
    { title, domain: extent([0, factor, ...all.map(({ value }) => value)], 0.05) });
  const drawn = curves.map(({ series, points }) => ({
    series,
    spots: points.map(({ seconds, value }) => ({ x: x(seconds), y: y(value), describe: () => [`${series.label} at ${number(seconds)} s`, `${title}: ${whole(value)}`] })),
  }));
  const content = [axes, drawn.map(({ series, spots }) => [line(series.look, spots), marks(series, spots)])];
  return { height, content, spots: drawn.flatMap(({ spots }) => spots), legend: arms.length > 1 ? drawn.map(({ series }) => series) : [] };
}

/** @param {Signals} signals */
const counts = ({ preemptions, prefix_hit_rate: hits, draft_acceptance: drafts, kv_cache_tokens: tokens }) => [
  tokens !== null && `a KV cache of ${whole(tokens)} tokens`,
  preemptions !== null && `${whole(preemptions)} preemptions`,
  hits !== null && `${share(hits)} prefix cache hits`,
  drafts !== null && `${share(drafts)} of draft tokens accepted`,
].filter(Boolean).join(', ');

/** @param {(Arm & {signals?: Signals})[]} arms */
export function signalsCard(arms) {
  const told = GAUGES.filter(([key]) => arms.some(({ course }) => course.some((glimpse) => glimpse[key] !== null)));
  return told.length > 0 && card('Engine signals', 'The engine’s own metrics during a timed round, for all its workers together.',
    h('div', { class: 'thirds' }, told.map((gauge) => chart(gauge[1], (width) => drawGauge(arms, gauge, width)))),
    facts(arms.map(({ label, signals }) => [label, signals && counts(signals)])));
}

/** @param {Report} report */
export const reportSignalsCard = ({ diagnosis, baseline, best, verdict }) => diagnosis && signalsCard([
  { label: 'Baseline', look: 'baseline', course: diagnosis.baseline.course, signals: baseline.metrics?.engine },
  ...(verdict === 'validated_win' ? [{ label: 'Winner', look: 'proof', course: diagnosis.best.course, signals: best.metrics?.engine }] : []),
]);

/**
 * A change stands between backticks.
 * @param {Report} report
 */
export const summaryCard = ({ summary = [], baseline }) => summary.length > 0 && baseline.metrics && card('Diagnosis', 'What limited the speed, and what to try next.',
  h('div', {}, summary.map((sentence) => h('p', {}, sentence.split('`').map((text, at) => (at % 2 ? h('code', { class: 'part' }, text) : text))))));
