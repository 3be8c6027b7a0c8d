// What a server gives in all against what each user gets, as concurrency rises.

/** @import {Series, Shape} from './chart-marks.js' */
/** @import {Drawing} from './chart.js' */
/** @import {Metrics, Report, SweepPoint} from './types.js' */
/** @typedef {{label: string, isBaseline?: boolean, levels: {concurrency: number, metrics: Metrics | null | undefined}[]}} Curve */

import { line, marks, plane } from './chart-marks.js';
import { svg } from './dom.js';
import { number } from './format.js';
import { metricTitle, metricValue } from './metrics.js';
import { extent } from './scale.js';

/** Three shapes and four colours, so that twelve curves all differ. @type {Shape[]} */
const SHAPES = ['square', 'circle', 'triangle'];
const LOOKS = ['proof', 'trial', 'rejected', 'eval'];

/**
 * @param {Report} report
 * @param {string} label
 * @param {(point: SweepPoint) => Metrics | null | undefined} arm
 * @returns {Curve}
 */
export const curveOf = (report, label, arm) => ({ label, levels: report.sweep.map((point) => ({ concurrency: point.concurrency, metrics: arm(point) })) });

/**
 * @param {Report} report
 * @returns {Curve[]}
 */
export function sweepCurves(report) {
  const others = new Set(report.sweep.flatMap((point) => Object.keys(point.variants)));
  return [
    { ...curveOf(report, 'Baseline', (point) => point.baseline), isBaseline: true },
    ...(report.best.name === report.baseline.name ? [] : [curveOf(report, report.verdict === 'validated_win' ? 'Winner' : 'Best', (point) => point.best)]),
    ...[...others].map((name) => curveOf(report, name, (point) => point.variants[name])),
  ];
}

/**
 * @param {Curve[]} curves
 * @param {number} width
 * @returns {Drawing | string}
 */
export function drawSweep(curves, width) {
  const others = curves.filter(({ isBaseline }) => !isBaseline);
  const measured = curves.map((curve) => {
    const [at, { label }] = [others.indexOf(curve), curve];
    /** @type {Series} */
    const series = at < 0 ? { label, shape: 'diamond', look: 'baseline' } : { label, shape: SHAPES[at % SHAPES.length], look: LOOKS[at % LOOKS.length] };
    const points = curve.levels.flatMap(({ concurrency, metrics }) => {
      const { median_tpot_ms: tpot, output_throughput: throughput, median_ttft_ms: ttft } = metrics ?? {};
      return tpot && throughput ? { concurrency, speed: 1000 / tpot, throughput, ttft } : [];
    });
    return { series, points };
  }).filter(({ points }) => points.length);
  const all = measured.flatMap(({ points }) => points);
  if (!all.length) return 'No concurrency has been measured.';

  const height = 290;
  const { x, y, axes } = plane(width, height,
    { title: 'Speed per user (tok/s)', domain: extent([0, ...all.map(({ speed }) => speed)], 0.1) },
    { title: metricTitle('output_throughput'), domain: extent([0, ...all.map(({ throughput }) => throughput)], 0.1) });
  const drawn = measured.map(({ series, points }) => ({
    series,
    spots: points.map(({ concurrency, speed, throughput, ttft }) => ({
      concurrency, x: x(speed), y: y(throughput),
      describe: () => [`${series.label} at concurrency ${concurrency}`, `${number(throughput)} tok/s in all, ${number(speed)} per user`, `Median TTFT ${metricValue('ttft_ms', ttft)}`],
    })),
  }));
  const spots = drawn.flatMap((curve) => curve.spots);
  // A saturated server puts several levels on one spot, and only the first of them is named.
  const named = spots.filter((spot, at) => spots.slice(0, at).every((other) => Math.abs(other.x - spot.x) > 20 || Math.abs(other.y - spot.y) > 12));
  const content = [
    axes,
    drawn.map((curve) => [line(curve.series.look, curve.spots), marks(curve.series, curve.spots)]),
    named.map((spot) => svg('text', { class: 'label', x: spot.x + 9, y: spot.y + 1 }, spot.concurrency)),
  ];
  return { height, content, spots, legend: drawn.map(({ series }) => series) };
}
