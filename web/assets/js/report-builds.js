// What `watch` and `bisect` found, and what earlier sessions reached.

/** @import {Child} from './dom.js' */
/** @import {Column} from './table.js' */
/** @import {Bisection, Earlier, Interval, JobLink, Report} from './types.js' */
/** @import {Term} from './words.js' */
/** @typedef {{term: Term, figure?: {percent: number | null, bounds: Interval | null}, claim: string, change?: string, notes: Child[]}} Told */

import { drawBisection } from './chart-builds.js';
import { chartCard } from './chart.js';
import { h } from './dom.js';
import { dateAndTime, estimate, gain, interval } from './format.js';
import { jobName } from './jobs.js';
import { metricName, metricValue, readMetric } from './metrics.js';
import { seriesUrl, sessionUrl } from './routes.js';
import { table } from './table.js';
import { badge, card, facts, maybeLink, prose } from './widgets.js';
import { NO_RESULT, buildTerm, isStep, resultTerm } from './words.js';

const EARLIER_SHOWN = 5;

/** @param {number[]} [scores] */
const mean = (scores) => (scores?.length ? scores.reduce((sum, score) => sum + score) / scores.length : null);

/**
 * @param {string} metric
 * @param {(number | null | undefined)[]} values
 */
const beforeAndAfter = (metric, ...values) => (values.every((value) => typeof value === 'number') ? values.map((value) => metricValue(metric, value)).join(' → ') : undefined);

/**
 * @param {Report} report
 * @param {boolean} hasLinks
 * @returns {Told | undefined}
 */
function toldOfWatch({ watch, status, metric, baseline, candidate, evidence: { spec: { watching } } }, hasLinks) {
  if (!watching) return undefined;
  const place = ['Build ', h('strong', {}, watching.build), ' in the series ', maybeLink(hasLinks ? seriesUrl(watching.series) : undefined, watching.series)];
  if (!watch) {
    const doing = watching.against ? `It is being compared with ${watching.against.build} on fresh boots.` : 'It is being measured. Later builds will be compared with it.';
    // A series has no page until it has a build.
    const notes = [watching.last ? place : `Build ${watching.build} in the series ${watching.series}`];
    if (status !== 'finished') return { term: NO_RESULT.yet, claim: doing, notes };
    return { term: NO_RESULT.ever, claim: 'This session did not judge the build, and added nothing to the series.', notes };
  }
  const { broken_since: since } = watch;
  return {
    term: buildTerm(watch),
    figure: { percent: watch.gain_pct, bounds: watch.gain_ci95_pct },
    claim: `${watch.detail}.`,
    change: watch.gain_pct === null ? undefined : beforeAndAfter(metric, ...[baseline, candidate].map((entry) => readMetric(entry?.metrics, metric))),
    notes: [
      [place, watch.gain_pct !== null && `, judged by ${metricName(metric)}`],
      since && !watch.is_news && `It has been broken since ${since}.`,
    ],
  };
}

/**
 * @param {Bisection} bisection
 * @param {string} metric
 * @returns {Told}
 */
function toldOfBisection({ result, first_bad: bad, last_good: good, gain_pct: percent, gain_ci95_pct: bounds, detail, builds }, metric) {
  const ends = bad ? [good, bad].map((name) => builds.find((build) => build.name === name)) : [builds[0], builds.at(-1)];
  return {
    term: result ? resultTerm(bad ? `first bad: ${bad}` : result) : NO_RESULT.yet,
    figure: { percent, bounds },
    claim: `${detail}.`,
    change: percent === null ? undefined : beforeAndAfter(metric, ...ends.map((build) => mean(build?.scores))),
    notes: [percent !== null && `The change in ${metricName(metric)} from ${bad ? `build ${good} to build ${bad}` : 'the first build to the last'}.`],
  };
}

/**
 * What takes the verdict's place in a session of `watch` or `bisect`.
 * @param {Report} report
 * @param {boolean} hasLinks A standalone report has no other pages.
 */
export function buildFinding(report, hasLinks) {
  const told = report.bisection ? toldOfBisection(report.bisection, report.metric) : toldOfWatch(report, hasLinks);
  if (!told) return undefined;
  const { term: [tone, label], figure, claim, change, notes } = told;
  const isProved = report.bisection ? ['found', 'spread'].includes(report.bisection.result ?? '') : isStep(report.watch?.result ?? '');
  // A bisection's sentence may open with a build's name, which must keep its case.
  const opensWithName = report.bisection?.first_bad;
  const summary = h('div', { class: `finding ${tone}` },
    badge(tone, label),
    typeof figure?.percent === 'number' && h('p', { class: isProved ? 'figure' : 'figure cost' }, h('strong', {}, gain(figure.percent)),
      figure.bounds && h('span', { class: 'muted' }, `95% interval ${interval(figure.bounds)}`)),
    h('p', { class: 'sentence' }, opensWithName ? claim : prose(claim)),
    change && h('p', { class: 'before-after' }, change),
    notes.map((note) => note && h('p', { class: 'muted' }, note)));
  return { tone, summary };
}

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 */
export function bisectionCard(report, jobLink) {
  const { bisection, metric } = report;
  const tried = bisection?.builds.filter(({ scores, cause }) => scores.length || cause) ?? [];
  if (!bisection || !tried.length) return null;
  /** @param {string} name */
  function latestJob(name) {
    const job = report.evidence.jobs.findLast((it) => jobName(report, it) === name);
    return job && jobLink(job.number);
  }
  /** @type {Column<Bisection['builds'][number]>[]} */
  const columns = [
    {
      title: 'Build',
      look: 'long',
      cell: ({ name, cause }) => [
        h('div', { class: 'row' }, maybeLink(latestJob(name), name),
          name === bisection.last_good && badge('good', 'Last good'), name === bisection.first_bad && badge('bad', 'First bad')),
        cause && h('small', {}, cause),
      ],
    },
    { title: 'Boots', look: 'num', cell: ({ scores }) => scores.length },
    { title: `Mean ${metricName(metric)}`, look: 'num', cell: ({ scores }) => metricValue(metric, mean(scores)) },
  ];
  return chartCard('Builds tried', `${tried.length} of ${bisection.builds.length} builds, the oldest first. Each mark is one boot.`,
    (width) => drawBisection(bisection, metric, width), table(columns, tried, (build) => build.name));
}

/**
 * @param {Report} report
 * @param {boolean} hasLinks
 */
export const seriesCard = ({ watch }, hasLinks) => watch && card('Series', 'Where this build stands among the builds that are watched.', facts([
  ['Series', maybeLink(hasLinks ? seriesUrl(watch.series) : undefined, watch.series)],
  ['Compared with', watch.against],
  ['Level', watch.level_pct !== null && [gain(watch.level_pct), h('small', {}, 'The gain over the first build of its segment.')]],
  ['Segment', [watch.segment, h('small', {}, 'A new segment starts when the spec or the hardware changes.')]],
]));

/**
 * @param {Report} report
 * @param {boolean} hasLinks
 */
export function earlierCard({ earlier = [], metric }, hasLinks) {
  /** @type {Column<Earlier>[]} */
  const columns = [
    {
      title: 'Session',
      look: 'wide',
      cell: ({ id, created_at: at, engine_version: version }) => [maybeLink(hasLinks ? sessionUrl(id) : undefined, dateAndTime(at)), version && h('small', {}, `Version ${version}`)],
    },
    { title: 'Its best', look: 'num', cell: (session) => metricValue(metric, session.score) },
    { title: 'This session against it', look: 'num', cell: (session) => estimate(session.gain_pct) },
  ];
  return earlier.length > 0 && card('Earlier sessions', 'Sessions with the same model, hardware, workload and objective. They ran at other times, so each difference is only an estimate.',
    table(columns, earlier.slice(0, EARLIER_SHOWN), (session) => session.id),
    earlier.length > EARLIER_SHOWN && h('small', {}, `The latest ${EARLIER_SHOWN} of ${earlier.length}. The JSON report has all.`));
}
