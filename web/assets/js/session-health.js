// Whether a session is getting on: its phase, what runs or why nothing does, and how much budget is left.

/** @import {Report, RunningJob, Session} from './types.js' */

import { h } from './dom.js';
import { duration, number, sentence, spanSeconds, whole } from './format.js';
import { nodesOf } from './layout.js';
import { jobUrl } from './routes.js';
import { icon, meter, timeAgo } from './widgets.js';
import { hasFailed, phaseName, stageName, stopName } from './words.js';

/** @type {Record<string, string[]>} */
const PHASES = { tune: ['baseline', 'explore', 'validate', 'sweep'], bisect: ['baseline', 'bisect'] };

/**
 * Each limit that the session has, and how much of it is used.
 * @param {Session} session
 * @param {number} [trials] Only the report knows them.
 */
export function budgetUse({ budget, spent }, trials) {
  /** @type {[string, number | undefined, number | null, (amount: number) => string][]} */
  const limits = [
    ['Time', spent.run_seconds, spanSeconds(budget.time), duration],
    ['Boots', spent.boots, budget.boots, whole],
    ['Trials', trials, budget.trials, whole],
    ['GPU hours', spent.gpu_seconds / 3600, budget.gpu_hours, number],
  ];
  return limits.flatMap(([name, used, limit, show]) =>
    (limit && used !== undefined ? { name, fraction: used / limit, text: `${show(used)} of ${show(limit)}` } : []));
}

/**
 * @param {string} id The session's.
 * @param {RunningJob} job
 */
export function runningJob(id, { number: job, name, stage, stage_seconds: seconds, detail }) {
  const progress = `${stageName(stage)} for ${duration(Math.round(seconds))}${detail && `: ${detail}`}`;
  return h('span', { class: 'running-job' }, h('a', { href: jobUrl(id, job) }, `Job ${job}, ${name}`), h('span', { class: 'muted' }, ` · ${progress}`));
}

/**
 * @param {Session} session
 * @param {Report} [report]
 */
function activity(session, report) {
  const { id, jobs, status, waiting_reason: waiting } = session;
  if (status === 'finished') {
    return h('p', {}, icon(hasFailed(session) ? 'bad' : 'idle'), h('span', {}, sentence(session.stop_detail ?? status)));
  }
  const lull = report?.awaits_variants ? 'every variant has been tried. The session is waiting for you to add another' : 'between boots';
  return [
    jobs.map((job) => h('p', { key: job.number }, icon('busy'), h('strong', { class: 'short' }, nodesOf(job)), runningJob(id, job))),
    (waiting || !jobs.length) && h('p', {}, icon(status === 'paused' ? 'pause' : 'wait'), h('span', {}, sentence(waiting ?? lull))),
  ];
}

/** @param {Session} session */
function phases({ phase, kind }) {
  const usual = PHASES[kind] ?? [];
  const steps = phase === null || usual.includes(phase) ? usual : phase === 'capacity' ? [...usual, phase] : [phase, ...usual];
  return phase !== null && h('ol', { class: 'phases', 'aria-label': 'Phase' }, steps.map((step) => h('li', { 'aria-current': step === phase && 'step' }, phaseName(step))));
}

/**
 * @param {Session} session
 * @param {Report} [report]
 */
export function healthPanel(session, report) {
  const trials = report && [report.baseline, ...report.variants].filter((entry) => entry.job !== null && entry.outcome !== 'running').length;
  const { stop_reason: stop } = session;
  const when = session.finished_at ? ['Finished ', timeAgo(session.finished_at), stop && stop !== 'completed' && `: ${stopName(stop)}`] : ['Last progress ', timeAgo(session.last_progress_at)];
  return h('section', { class: 'card health', 'aria-label': 'Health' },
    h('div', { class: 'now' }, h('div', { class: 'row' }, phases(session), h('small', {}, when)), activity(session, report)),
    h('div', { class: 'budgets' }, budgetUse(session, trials).map(({ name, fraction, text }) =>
      h('div', {}, h('small', {}, name), h('span', {}, text), meter(`${name} used`, fraction)))));
}
