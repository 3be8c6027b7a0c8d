// Throughput against latency for every sound trial, and the front that none of them beats.

/** @import {Series} from './chart-marks.js' */
/** @import {Drawing} from './chart.js' */
/** @import {JobLink, Report} from './types.js' */

import { line, marks, plane } from './chart-marks.js';
import { svg } from './dom.js';
import { metricTitle, metricValue, readMetric } from './metrics.js';
import { extent } from './scale.js';

/** @satisfies {Record<string, Series>} */
const SERIES = {
  beaten: { label: 'Other variants', shape: 'circle', look: 'baseline hollow' },
  front: { label: 'On the front', shape: 'circle', look: 'trial' },
  missed: { label: 'Misses an SLO', shape: 'triangle', look: 'rejected' },
  baseline: { label: 'Baseline', shape: 'diamond', look: 'baseline' },
  candidate: { label: 'Candidate', shape: 'square', look: 'proof' },
};

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 * @param {number} width
 * @returns {Drawing | string}
 */
export function drawPareto({ pareto, baseline, candidate, variants, evidence }, jobLink, width) {
  const { latency_metric: across, throughput_metric: up } = pareto;
  const front = new Map(pareto.front.map((point) => [point.name, point]));
  const trials = [baseline, ...variants].flatMap(({ name, outcome, metrics, job }) => {
    const onFront = front.get(name);
    const [latency, throughput] = [onFront?.latency_ms ?? readMetric(metrics, across), onFront?.throughput ?? readMetric(metrics, up)];
    if (!latency || !throughput || !(onFront || outcome === 'measured' || outcome === 'slo_rejected')) return [];
    /** @type {Series} */
    let series = onFront ? SERIES.front : SERIES.beaten;
    if (outcome === 'slo_rejected' || onFront?.meets_slo === false) series = SERIES.missed;
    if (name === candidate?.name) series = SERIES.candidate;
    if (name === baseline.name) series = SERIES.baseline;
    return { name, job, latency, throughput, series };
  });
  if (trials.length < 2) return 'The chart appears once two launches have been measured.';

  const [height, slo] = [270, evidence.spec.objective.slo[across]];
  const { x, y, top, bottom, axes } = plane(width, height,
    { title: metricTitle(across), domain: extent([...trials.map(({ latency }) => latency), ...(slo ? [slo] : [])], 0.1) },
    { title: metricTitle(up), domain: extent(trials.map(({ throughput }) => throughput), 0.1) });
  const spots = trials.map(({ name, job, latency, throughput, series }) => ({
    series, x: x(latency), y: y(throughput), href: job === null ? undefined : jobLink(job),
    describe: () => [name, series.label, `${metricValue(up, throughput)} at ${metricValue(across, latency)}`],
  }));
  const legend = Object.values(SERIES).filter((series) => spots.some((spot) => spot.series === series));
  const content = [
    axes,
    slo > 0 && [line('rejected dashed', [{ x: x(slo), y: top }, { x: x(slo), y: bottom }]), svg('text', { class: 'label', x: x(slo) + 5, y: top + 10 }, 'SLO')],
    line('trial', pareto.front.map((point) => ({ x: x(point.latency_ms), y: y(point.throughput) }))),
    svg('g', { class: spots.length > 200 && 'crowded' }, legend.map((series) => marks(series, spots.filter((spot) => spot.series === series)))),
  ];
  return { height, content, spots, legend };
}
