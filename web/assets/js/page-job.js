// One boot: what ran, what it measured, and what it printed.

/** @import {Results} from './job-records.js' */
/** @import {Job, JobDetail, Session, Visit} from './types.js' */

import { param, setParams } from './address.js';
import { get } from './api.js';
import { launchTokens } from './command.js';
import { h } from './dom.js';
import { NOTHING, capital, duration, memory, number, share, whole } from './format.js';
import { jobLogs } from './job-log.js';
import { answersCard, fetchRecords, latencyCard } from './job-records.js';
import { lengthOf, stagesOf } from './jobs.js';
import { layoutPicture, nodesOf } from './layout.js';
import { metricName, metricValue } from './metrics.js';
import { livePage } from './page.js';
import { memo } from './patch.js';
import { backLink } from './place.js';
import { classesCard, turnsCard } from './report-traffic.js';
import { jobUrl, sessionUrl } from './routes.js';
import { signalsCard } from './signals.js';
import { table } from './table.js';
import { badge, card, copyButton, empty, facts, meter, notice, pageHead, setTitle, simulatedTag, stat, warningList } from './widgets.js';
import { failureName, phaseName, stageName } from './words.js';

/** The log and the records travel apart from the result, so the last of them may come a little after it. */
const LOOKS_AFTER_END = 4;

/**
 * @param {JobDetail} job
 * @param {Session} session
 */
function stateBadge({ number: own, ended, failure, accuracy }, { jobs, status }) {
  const running = jobs.find((job) => job.number === own);
  if (failure?.class === 'cancelled') return badge('idle', 'Cancelled');
  if (failure || ended?.cause) return badge('bad', 'Failed');
  if (ended) return accuracy?.passed === false ? badge('warn', 'Wrong answers') : badge('idle', ended.counted ? 'Finished' : 'Not counted');
  if (running) return badge('busy', `${stageName(running.stage)}${running.detail && `: ${running.detail}`}`);
  return status === 'finished' ? badge('idle', 'Never ran') : badge('wait', 'No result yet');
}

/** @param {JobDetail} job */
function failureNotice({ failure, ended }) {
  if (!failure) return ended?.cause && notice('bad', capital(ended.cause));
  return h('section', { 'aria-label': 'Failure' }, notice('bad',
    h('strong', {}, capital(failureName(failure.class))),
    !failure.log_lines.includes(failure.cause) && h('p', {}, failure.cause),
    failure.log_lines.length > 0 && h('pre', { tabindex: 0 }, failure.log_lines.join('\n'))));
}

/** @param {JobDetail} job */
function headlineMetrics({ metrics }) {
  if (!metrics) return null;
  return h('div', { class: 'card stats' },
    stat('Output throughput', metricValue('output_throughput', metrics.output_throughput), `${whole(metrics.completed ?? 0)} requests`),
    ['ttft_ms', 'tpot_ms', 'e2el_ms'].map((name) => stat(`Median ${metricName(name)}`, metricValue(name, metrics[`median_${name}`]), `p99 ${metricValue(name, metrics[`p99_${name}`])}`)),
    typeof metrics.cached_share === 'number' && stat('Cached', share(metrics.cached_share), 'of the input tokens'));
}

/** @param {Job} job */
function stagesCard(job) {
  const stages = stagesOf(job).filter(([, seconds]) => seconds >= 0.05);
  return card('Stages', `${duration(lengthOf(job))} in all.`,
    h('div', { class: 'stages' }, stages.map(([stage, seconds]) => [h('span', {}, stageName(stage)), meter(stageName(stage), seconds / lengthOf(job)), h('span', { class: 'num' }, duration(seconds))])),
    job.rate_steps.length > 0 && table([
      { title: 'Rate tried', cell: ({ rate }) => `${number(rate)} req/s` },
      { title: 'SLOs', cell: ({ miss }) => (miss ? [badge('warn', 'Missed'), h('small', {}, miss)] : badge('good', 'Met')) },
    ], job.rate_steps));
}

/** @param {Job} job */
function telemetryCard({ telemetry, gpus }) {
  return card('GPU telemetry', gpus.length > 0 && `GPU ${gpus.join(', ')}, in each timed round. Memory is for the fullest GPU, and power is for all of them.`,
    !telemetry.length ? empty(gpus.length ? 'No sample was taken.' : 'This boot had no GPU.') : table([
      { title: 'Round', cell: (round) => telemetry.indexOf(round) + 1 },
      { title: 'Peak memory', look: 'num', cell: (round) => memory(round.peak_memory_mib) },
      { title: 'Mean power', look: 'num', cell: (round) => (round.mean_power_w === null ? NOTHING : `${whole(round.mean_power_w)} W`) },
      { title: 'Throttled', look: 'num', cell: (round) => share(round.throttled_share) },
      { title: 'Samples', look: 'num', cell: (round) => round.samples },
    ], telemetry));
}

/**
 * @param {JobDetail} job
 * @param {Session} session
 */
function summary(job, session) {
  const { baseline_job: baseline } = job;
  return [
    h('div', {},
      backLink(sessionUrl(session.id), session.name),
      pageHead(`Job ${job.number}: ${job.name}`, stateBadge(job, session), simulatedTag(session),
        baseline !== null && baseline !== job.number && h('div', { class: 'actions' }, h('a', { class: 'button', href: jobUrl(session.id, baseline) }, 'The baseline’s job'))),
      h('p', { class: 'muted' }, [phaseName(job.phase), nodesOf(job), job.reason].filter(Boolean).join(' · '))),
    failureNotice(job),
    warningList(job.warnings),
    headlineMetrics(job),
    classesCard([['This boot', job.metrics]]),
    turnsCard([['This boot', job.metrics]]),
    signalsCard([{ label: 'This boot', look: 'trial', course: job.course ?? [], signals: job.metrics?.engine }]),
    job.processes && card('Layout', 'Each square is a GPU. Choose a process to read its log.',
      layoutPicture(job, job.processes, { culprit: job.failure?.culprit?.process, onChoose: (chosen) => setParams({ process: String(chosen), lines: '' }) })),
    card('Launch', 'Each box is one argument, as the engine got it. The log’s first line also shows the port and paths that the agent chose.',
      facts(launchTokens(job)), !job.parts && copyButton(job.command)),
  ];
}

/** @param {Results} results */
const resultCards = (results) => [
  latencyCard(results),
  answersCard(results),
  results.job.ended && h('div', { class: 'columns' }, stagesCard(results.job.ended), telemetryCard(results.job.ended)),
];

/** @param {Visit} visit */
export function jobPage(visit) {
  const [id, wanted] = visit.captured;
  const path = `/sessions/${id}/jobs/${wanted}`;
  const logs = jobLogs(path);
  /** @type {{session: Session, job: JobDetail, results?: Results} | undefined} */
  let known;
  let looksSinceEnd = 0;

  /**
   * @param {JobDetail} job
   * @param {AbortSignal} signal
   */
  async function fetchResults(job, signal) {
    const [records, baselineRecords] = await Promise.all([
      fetchRecords(path, signal),
      job.baseline_job === null || job.baseline_job === job.number ? [] : fetchRecords(`/sessions/${id}/jobs/${job.baseline_job}`, signal),
    ]);
    return { job, records, baselineRecords };
  }

  /** @param {AbortSignal} signal */
  async function load(signal) {
    /** @type {Session} */
    const session = await get(`/sessions/${id}`, signal);
    // The server reads the whole session for a job's detail, so it is asked only when something has happened.
    const job = known?.session.revision === session.revision ? known.job : /** @type {JobDetail} */ (await get(path, signal));
    await logs.of(job).fetchMore(signal);
    const isOver = job.ended || session.status === 'finished';
    const results = isOver && !known?.results?.records.length ? await fetchResults(job, signal) : known?.results;
    looksSinceEnd = isOver ? looksSinceEnd + 1 : 0;
    return (known = { session, job, results });
  }

  return livePage(visit, {
    seconds: () => (looksSinceEnd < LOOKS_AFTER_END ? 1 : 60),
    question: () => param('process'),
    load,
    view({ session, job, results }) {
      setTitle(`Job ${job.number} · ${session.name}`);
      return [summary(job, session), results && memo('results', [results, location.hash], () => resultCards(results)), logs.of(job).view()];
    },
  });
}
