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
import { nextStepAnswer } from './next-step.js';
import { memo } from './patch.js';
import { bisectionCard, earlierCard, seriesCard } from './report-builds.js';
import { capacityCard } from './report-capacity.js';
import { armsOf, candidateCard, contributionsCard, evidenceCard, metricsCard, validationCard } from './report-cards.js';
import { advisorCard, profileCard } from './report-insight.js';
import { levelsCard } from './report-levels.js';
import { jobsCard, variantsCard } from './report-tables.js';
import { classesCard, turnsCard } from './report-traffic.js';
import { sloCard, tradeOffCard } from './safety.js';
import { reportSignalsCard, summaryCard } from './signals.js';
import { patchCard, sourcePatchCard } from './take-home.js';
import { trustAnswer } from './trust.js';
import { gainAnswer } from './verdict.js';
import { seeksVerdict } from './words.js';

/** More than this, and the timeline offers to show only the latest. */
const LEGIBLE_JOBS = 30;

/**
 * @param {string} key
 * @param {Child[]} panels
 */
const beside = (key, ...panels) => h('div', { class: `${key} columns` }, panels);

/**
 * Panels under one heading. The style sheet hides a topic that has none.
 * @param {string} title
 * @param {Child[]} panels
 */
const topic = (title, ...panels) => h('div', { class: 'topic stack' }, h('h2', {}, title), panels);

/** @param {Report} report */
const sweepCard = (report) => report.sweep.length > 0 &&
  chartCard('Sweep', 'Each mark is one concurrency. Up and right is better.', (width) => drawSweep(sweepCurves(report), width),
    report.sweep.flatMap(({ concurrency, errors }) => Object.entries(errors).map(([arm, error]) => h('small', {}, `${arm} at concurrency ${concurrency}: ${error}`))));

/**
 * The first screen. The terminal's report and the comment in CI have the same three headings.
 * @param {Report} report
 * @param {JobLink} jobLink
 * @param {boolean} hasLinks
 */
function answers(report, jobLink, hasLinks) {
  /** @type {(question: string, look: string, content: Child) => Child} */
  const section = (question, look, content) => h('section', { class: `card ${look}`, 'aria-label': question }, h('h2', {}, question), content);
  const { tone, answer } = gainAnswer(report, hasLinks);
  return h('div', { class: 'answers' },
    section('What did I gain?', `verdict ${tone}`, answer),
    section('Can I trust it?', 'trust', trustAnswer(report)),
    section('What do I do now?', 'next', nextStepAnswer(report, jobLink)));
}

/** @param {Report} report */
const isMeasured = ({ bisection, evidence }) => !bisection && evidence.jobs.some((job) => job.score !== null);

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 * @param {boolean} hasLinks
 */
function evidenceCards(report, jobLink, hasLinks) {
  if (report.bisection) return bisectionCard(report, jobLink);
  const { pairs, spec: { watching } } = report.evidence;
  // The pairs of a series' first build compare it with itself.
  const hasPairs = seeksVerdict(report) && pairs.length > 0 && (!watching || Boolean(watching.against));
  return [
    beside('proof-row', hasPairs && validationCard(report), isMeasured(report) && metricsCard(report)),
    beside('cost-row', sloCard(report), levelsCard(report), tradeOffCard(report)),
    watching ? seriesCard(report, hasLinks) : earlierCard(report, hasLinks),
  ];
}

/** @param {Report} report */
const changeCards = (report) => [patchCard(report), sourcePatchCard(report), candidateCard(report), layoutCard(report)];

/** @param {Report} report */
const loadCards = (report) => [capacityCard(report), sweepCard(report), classesCard(armsOf(report)), turnsCard(armsOf(report))];

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 */
const limitCards = (report, jobLink) => [!judgesBuilds(report) && summaryCard(report), reportSignalsCard(report), profileCard(report, jobLink)];

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 */
const searchCards = (report, jobLink) => isMeasured(report) && [
  chartCard('Progress', `Each mark is one boot.${report.kind === 'tune' ? ' A variant inside the grey band may differ only by noise.' : ''}`, (width) => drawProgress(report, jobLink, width)),
  report.kind === 'tune' && beside('search-row', contributionsCard(report),
    chartCard('Pareto front', 'The front is the launches that no other beats in both throughput and latency. Up and left is better.', (width) => drawPareto(report, jobLink, width))),
];

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 * @param {Session} [session]
 */
function timelineCard(report, jobLink, session) {
  const latest = Number(param('timeline')) || Infinity;
  return chartCard('Timeline', 'When each boot ran, and on which node. The numbers are job numbers.', (width) => drawTimeline(report, { session, latest, jobLink }, width),
    report.evidence.jobs.length > LEGIBLE_JOBS && h('div', { class: 'corner' },
      choice('timeline', 'Jobs shown', [['', 'All jobs'], ['100', 'Latest 100'], [String(LEGIBLE_JOBS), `Latest ${LEGIBLE_JOBS}`]])));
}

/**
 * A running session changes twice a second and its report seldom, so each part names what it is drawn from.
 * @param {Report} report
 * @param {JobLink} jobLink
 * @param {{session?: Session, health?: Child, activity?: Child}} [live] The session's running jobs go on the timeline.
 */
export function reportView(report, jobLink, { session, health, activity } = {}) {
  /** @type {(name: string, build: (report: Report, jobLink: JobLink, hasLinks: boolean) => Child) => Child} */
  const part = (name, build) => memo(name, [report], () => build(report, jobLink, Boolean(session)));
  return [
    part('answers-part', answers),
    health,
    topic('The change', !report.bisection && part('change-part', changeCards)),
    topic('The evidence', part('evidence-part', evidenceCards)),
    topic('Under load', !report.bisection && part('load-part', loadCards)),
    topic('The bottleneck', !report.bisection && part('limit-part', limitCards)),
    topic('The search', !judgesBuilds(report) && [
      part('search-part', searchCards),
      report.variants.length > 0 && memo('variants', [report, location.hash], () => variantsCard(report, jobLink)),
      part('advisor-part', advisorCard),
    ]),
    topic('The session',
      report.status !== 'queued' && memo('timeline', [report, session, param('timeline')], () => timelineCard(report, jobLink, session)),
      report.evidence.jobs.length > 0 && memo('jobs', [report, location.hash], () => jobsCard(report, jobLink)),
      beside('setup-row', activity, part('setup', evidenceCard))),
  ];
}
