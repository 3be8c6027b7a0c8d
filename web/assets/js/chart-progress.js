// Every boot's score over the session's time, against the baseline's noise.

/** @import {Series} from './chart-marks.js' */
/** @import {Drawing} from './chart.js' */
/** @import {Job, JobLink, Report} from './types.js' */

import { line, marks, plane } from './chart-marks.js';
import { svg } from './dom.js';
import { estimate } from './format.js';
import { endOf } from './jobs.js';
import { isLowerBetter, metricTitle, metricValue } from './metrics.js';
import { extent } from './scale.js';

/** @satisfies {Record<string, Series>} */
const SERIES = {
  control: { label: 'Baseline', shape: 'diamond', look: 'baseline' },
  trial: { label: 'Variant', shape: 'circle', look: 'trial' },
  rejected: { label: 'Rejected', shape: 'triangle', look: 'rejected' },
  failed: { label: 'Failed', shape: 'cross', look: 'failed' },
  freshBaseline: { label: 'Validation: baseline', shape: 'square', look: 'baseline hollow' },
  freshCandidate: { label: 'Validation: candidate', shape: 'square', look: 'proof' },
};

/**
 * @param {Job} job
 * @param {string | undefined} outcome Of the variant that it booted.
 */
function seriesOf(job, outcome) {
  if (job.score === null) return SERIES.failed;
  if (job.phase === 'validate') return job.name === 'baseline' ? SERIES.freshBaseline : SERIES.freshCandidate;
  if (job.name === 'baseline') return SERIES.control;
  return outcome === undefined || outcome === 'measured' ? SERIES.trial : SERIES.rejected;
}

/**
 * The corners of a staircase that rises with each acceptable boot of the search that beat all before it.
 * @param {{job: Job, series: Series}[]} boots In the order that they ended.
 * @param {boolean} falls
 */
function bestSoFar(boots, falls) {
  /** @type {{seconds: number, score: number}[]} */
  const corners = [];
  for (const { job, series } of boots) {
    const best = corners.at(-1)?.score;
    // A lucky control is noise, and no progress.
    if (job.score === null || !(series === SERIES.trial || (series === SERIES.control && best === undefined))) continue;
    if (best !== undefined && (falls ? job.score >= best : job.score <= best)) continue;
    if (best !== undefined) corners.push({ seconds: endOf(job), score: best });
    corners.push({ seconds: endOf(job), score: job.score });
  }
  return corners;
}

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 * @param {number} width
 * @returns {Drawing | string}
 */
export function drawProgress({ evidence, variants, metric, noise_pct: noise }, jobLink, width) {
  const entries = new Map(variants.map((entry) => [entry.name, entry]));
  const boots = evidence.jobs
    // A boot that sizes the fleet runs at another load, so its score is not the objective's.
    .filter((job) => job.counted && job.phase !== 'capacity')
    .filter((job) => job.score !== null || (job.failure_class && job.failure_class !== 'cancelled'))
    .map((job) => ({ job, series: /** @type {Series} */ (seriesOf(job, entries.get(job.name)?.outcome)) }))
    .sort((a, b) => endOf(a.job) - endOf(b.job));
  const scores = boots.flatMap(({ job }) => job.score ?? []);
  if (!scores.length) return 'No boot has been measured.';

  const controls = boots.flatMap(({ job, series }) => (series === SERIES.control ? (job.score ?? []) : []));
  const level = controls.reduce((sum, score) => sum + score, 0) / controls.length;
  const band = level > 0 && noise ? [-2, 2].map((sds) => level * Math.exp((sds * noise) / 100)) : [];
  const [height, end] = [width < 600 ? 240 : 290, endOf(boots[boots.length - 1].job)];
  const { x, y, left, right, bottom, axes } = plane(width, height,
    { title: 'Session time', domain: [0, end * 1.02], isTime: true },
    { title: metricTitle(metric) + (isLowerBetter(metric) ? ', lower is better' : ''), domain: extent([...scores, ...band], 0.12) });

  const spots = boots.map(({ job, series }) => ({
    series,
    x: x(endOf(job)),
    y: job.score === null ? bottom : y(job.score),
    href: jobLink(job.number),
    describe() {
      const entry = job.phase === 'validate' ? undefined : entries.get(job.name);
      const searched = typeof entry?.search_gain_pct === 'number' ? `, estimated at ${estimate(entry.search_gain_pct)} by the search` : '';
      const score = job.score === null ? '' : metricValue(metric, job.score) + searched;
      return [job.name, `Job ${job.number} · ${series.label}`, score, job.cause ?? entry?.reason ?? ''];
    },
  }));
  const stairs = bestSoFar(boots, isLowerBetter(metric)).map(({ seconds, score }) => ({ x: x(seconds), y: y(score) }));
  const present = Object.values(SERIES).filter((series) => spots.some((spot) => spot.series === series));
  /** @type {Series[]} */
  const legend = [...present];
  if (stairs.length) legend.unshift({ label: 'Best so far', shape: 'line', look: 'trial' });
  if (band.length) legend.push({ label: `Noise: ±${(2 * (noise ?? 0)).toFixed(1)}% (2 standard deviations)`, shape: 'block', look: 'band' });
  const content = [
    axes,
    band.length > 0 && svg('rect', { class: 'mark band', x: left, width: right - left, y: y(band[1]), height: y(band[0]) - y(band[1]) }),
    controls.length > 0 && line('baseline dashed', [{ x: left, y: y(level) }, { x: right, y: y(level) }]),
    stairs.length > 0 && line('trial', [...stairs, { x: right, y: stairs[stairs.length - 1].y }]),
    svg('g', { class: spots.length > 200 && 'crowded' }, present.map((series) => marks(series, spots.filter((spot) => spot.series === series)))),
  ];
  return { height, content, spots, legend };
}
