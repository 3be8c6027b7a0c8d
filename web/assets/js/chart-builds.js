// Builds in their order: the level of each in a series, and the boots of each in a bisection.

/** @import {Series} from './chart-marks.js' */
/** @import {Drawing} from './chart.js' */
/** @import {Bisection, WatchedBuild} from './types.js' */

import { line, marks, plane } from './chart-marks.js';
import { svg } from './dom.js';
import { gain, sentence } from './format.js';
import { isLowerBetter, metricTitle, metricValue } from './metrics.js';
import { sessionUrl } from './routes.js';
import { extent } from './scale.js';
import { buildTerm } from './words.js';

/** @type {Record<string, Series>} */
const RESULTS = {
  first: { label: 'First of a segment', shape: 'diamond', look: 'baseline' },
  steady: { label: 'Steady', shape: 'circle', look: 'trial' },
  regression: { label: 'Regression', shape: 'fall', look: 'failed' },
  improvement: { label: 'Improvement', shape: 'rise', look: 'proof' },
  broken: { label: 'Broken', shape: 'cross', look: 'failed' },
};
/** @type {Series} */
const BOUNDARY = { label: 'New segment', shape: 'upright', look: 'line baseline dashed' };

/** @satisfies {Record<string, Series>} */
const BOOTS = {
  other: { label: 'Boot', shape: 'circle', look: 'trial' },
  good: { label: 'Last good', shape: 'square', look: 'proof' },
  bad: { label: 'First bad', shape: 'fall', look: 'failed' },
  unmeasured: { label: 'Not measured', shape: 'cross', look: 'failed' },
};

/** The least that the axis shows on each side of zero, so that a quiet series does not look restless. */
const QUIET_PCT = 5;

/**
 * @param {{name: string}[]} builds
 * @param {number} width
 * @param {Parameters<typeof plane>[3]} up
 */
function byBuild(builds, width, up) {
  const height = width < 600 ? 240 : 290;
  return { height, ...plane(width, height, { title: 'Build', domain: [-0.5, builds.length - 0.5], names: builds.map(({ name }) => name) }, up) };
}

/**
 * @param {Series[]} all
 * @param {{series: Series, x: number, y: number}[]} spots
 */
function markAll(all, spots) {
  const present = all.filter((series) => spots.some((spot) => spot.series === series));
  return { present, drawn: svg('g', { class: spots.length > 200 && 'crowded' }, present.map((series) => marks(series, spots.filter((spot) => spot.series === series)))) };
}

/**
 * A broken build has no level, so its mark lies on the axis.
 * @param {WatchedBuild[]} builds The oldest first.
 * @param {number} width
 * @returns {Drawing}
 */
export function drawLevels(builds, width) {
  const domain = extent([-QUIET_PCT, QUIET_PCT, ...builds.flatMap((build) => build.level_pct ?? [])], 0.12);
  const { height, x, y, left, right, top, bottom, axes } = byBuild(builds.map(({ build }) => ({ name: build })), width, { title: 'Level (%), higher is better', domain });
  const spots = builds.map((build, at) => ({
    build,
    series: RESULTS[build.result] ?? RESULTS.steady,
    x: x(at),
    y: build.level_pct === null ? bottom : y(build.level_pct),
    href: sessionUrl(build.session),
    describe: () => [
      build.build,
      buildTerm(build)[1] + (build.level_pct === null ? '' : ` · level ${gain(build.level_pct)}`),
      sentence(build.detail),
    ],
  }));
  const segments = Map.groupBy(spots.filter(({ build }) => build.level_pct !== null), ({ build }) => build.segment);
  const boundaries = builds.flatMap(({ segment }, at) => (at > 0 && segment !== builds[at - 1].segment ? x(at - 0.5) : []));
  const { present, drawn } = markAll(Object.values(RESULTS), spots);
  const content = [
    axes,
    svg('path', { class: 'edge', d: `M${left} ${y(0)}H${right}` }),
    boundaries.map((at) => line('baseline dashed', [{ x: at, y: top }, { x: at, y: bottom }])),
    [...segments.values()].map((points) => line('trial', points)),
    drawn,
  ];
  return { height, content, spots, legend: boundaries.length ? [...present, BOUNDARY] : present };
}

/**
 * Builds that were not tried keep their places, which shows how the search closed in.
 * @param {Bisection} bisection
 * @param {string} metric
 * @param {number} width
 * @returns {Drawing | string}
 */
export function drawBisection({ builds, last_good: good, first_bad: bad }, metric, width) {
  const all = builds.flatMap(({ scores }) => scores);
  if (!all.length) return 'No boot has been measured.';
  const { height, x, y, bottom, axes } = byBuild(builds, width, { title: metricTitle(metric) + (isLowerBetter(metric) ? ', lower is better' : ''), domain: extent(all, 0.12) });
  const spots = builds.flatMap(({ name, scores, cause }, at) => {
    /** @type {Series} */
    const series = name === bad ? BOOTS.bad : name === good ? BOOTS.good : scores.length ? BOOTS.other : BOOTS.unmeasured;
    return (scores.length || !cause ? scores : [null]).map((score) => ({
      series,
      x: x(at),
      y: score === null ? bottom : y(score),
      describe: () => [name, series === BOOTS.other ? '' : series.label, score === null ? '' : metricValue(metric, score), cause ?? ''],
    }));
  });
  const { present, drawn } = markAll(Object.values(BOOTS), spots);
  return { height, content: [axes, drawn], spots, legend: present };
}
