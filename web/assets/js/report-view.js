// A whole report, for the session's page and for the standalone file.

/** @import {Child} from './dom.js' */
/** @import {JobLink, Report, Session} from './types.js' */

import { param } from './address.js';
import { drawPareto } from './chart-pareto.js';
import { drawProgress } from './chart-progress.js';
import { drawSweep, sweepCurves } from './chart-sweep.js';
import { drawTimeline } from './chart-timeline.js';
import { chartCard } from './chart.js';
import { choice } from './controls.js';
import { h } from './dom.js';
import { judgesBuilds } from './jobs.js';
import { layoutCard } from './layout.js';
import { memo } from './patch.js';
import { bisectionCard, earlierCard } from './report-builds.js';
import { capacityCard, levelsCard } from './report-capacity.js';
import { armsOf, commandCard, contributionsCard, evidenceCard, launchFailures, metricsCard, validationCard } from './report-cards.js';
import { advisorCard, profileCard } from './report-insight.js';
import { jobsCard, variantsCard } from './report-tables.js';
import { classesCard, turnsCard } from './report-traffic.js';
import { sloCard, tradeOffCard } from './safety.js';
import { reportSignalsCard, summaryCard } from './signals.js';
import { patchCard, sourcePatchCard } from './take-home.js';
import { verdictPanel } from './verdict.js';
import { warningList } from './widgets.js';
import { seeksVerdict } from './words.js';

/** More than this, and the timeline offers to show only the latest. */
const LEGIBLE_JOBS = 30;

/**
 * @param {string} key
 * @param {Child[]} panels
 */
const beside = (key, ...panels) => h('div', { class: `${key} columns` }, panels);

/** @param {Report} report */
const sweepCard = (report) => report.sweep.length > 0 &&
  chartCard('Sweep', 'Each mark is a level of concurrency. Up and right is better.', (width) => drawSweep(sweepCurves(report), width),
    report.sweep.flatMap(({ concurrency, errors }) => Object.entries(errors).map(([arm, error]) => h('small', {}, `${arm} at concurrency ${concurrency}: ${error}`))));

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 * @param {boolean} hasLinks
 */
function findings(report, jobLink, hasLinks) {
  if (report.bisection) return [verdictPanel(report, hasLinks), launchFailures(report, jobLink), warningList(report.warnings), bisectionCard(report, jobLink)];
  const isMeasured = report.evidence.jobs.some((job) => job.score !== null);
  const { watching } = report.evidence.spec;
  const hasSearched = report.kind === 'tune' && isMeasured;
  // The pairs of a series' first build compare it with itself.
  const hasPairs = seeksVerdict(report) && isMeasured && (!watching || Boolean(watching.against && report.evidence.pairs.length));
  return [
    capacityCard(report),
    verdictPanel(report, hasLinks),
    !watching && [earlierCard(report, hasLinks), summaryCard(report)],
    launchFailures(report, jobLink),
    warningList(report.warnings),
    beside('proof-row', commandCard(report), hasPairs && validationCard(report)),
    sourcePatchCard(report),
    patchCard(report),
    layoutCard(report),
    beside('cost-row', sloCard(report), levelsCard(report), tradeOffCard(report)),
    reportSignalsCard(report),
    isMeasured && !watching && chartCard('Progress', 'Each mark is one boot. A trial inside the grey band may be noise.', (width) => drawProgress(report, jobLink, width)),
    hasSearched && beside('search-row', contributionsCard(report),
      chartCard('Pareto front', 'Trials that no other beats in both. Up and left is better.', (width) => drawPareto(report, jobLink, width))),
    beside('metrics-row', sweepCard(report), isMeasured && metricsCard(report)),
    classesCard(armsOf(report)),
    turnsCard(armsOf(report)),
  ];
}

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 * @param {Session} [session]
 */
function timelineCard(report, jobLink, session) {
  const latest = Number(param('timeline')) || Infinity;
  return chartCard('Timeline', 'Where the time went: each job, by its number, on its node.', (width) => drawTimeline(report, { session, latest, jobLink }, width),
    report.evidence.jobs.length > LEGIBLE_JOBS && h('div', { class: 'corner' },
      choice('timeline', 'Jobs shown', [['', 'All jobs'], ['100', 'Latest 100'], [String(LEGIBLE_JOBS), `Latest ${LEGIBLE_JOBS}`]])));
}

/**
 * A running session changes twice a second and its report seldom, so each part names what it is drawn from.
 * @param {Report} report
 * @param {JobLink} jobLink
 * @param {{session?: Session, activity?: Child}} [live] The session's running jobs go on the timeline.
 */
export const reportView = (report, jobLink, { session, activity } = {}) => [
  memo('findings-part', [report], () => findings(report, jobLink, Boolean(session))),
  report.variants.length > 0 && !judgesBuilds(report) && memo('variants', [report, location.hash], () => variantsCard(report, jobLink)),
  memo('insight', [report], () => [profileCard(report, jobLink), advisorCard(report)]),
  report.status !== 'queued' && memo('timeline', [report, session, param('timeline')], () => timelineCard(report, jobLink, session)),
  report.evidence.jobs.length > 0 && memo('jobs', [report, location.hash], () => jobsCard(report, jobLink)),
  beside('setup-row', activity, memo('setup', [report], () => evidenceCard(report))),
];
