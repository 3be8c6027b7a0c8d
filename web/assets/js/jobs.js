// What follows from the record of a job that has ended.

/** @import {Job, Report} from './types.js' */

/** @param {Job} job */
export const lengthOf = (job) => Object.values(job.seconds).reduce((sum, seconds) => sum + seconds, 0);

/** @param {Job} job */
export const endOf = (job) => job.start_seconds + lengthOf(job);

/**
 * Whether it is a session of `watch` or `bisect`.
 * @param {Report} report
 */
export const judgesBuilds = ({ kind, evidence }) => kind === 'bisect' || Boolean(evidence.spec.watching);

/**
 * Where builds are compared, the baseline goes by its build's name.
 * @param {Report} report
 * @param {{name: string}} job
 */
export const jobName = (report, { name }) => (name === 'baseline' && judgesBuilds(report) ? report.evidence.spec.build ?? name : name);

/**
 * Its stages and their seconds, in the order that they ran.
 * @param {Job} job
 * @param {string} [mode] In isolation the eval comes after the timed round.
 */
export function stagesOf(job, mode) {
  const measuring = mode === 'isolated_server' ? ['timed', 'eval'] : ['eval', 'timed'];
  const order = ['waiting_for_gpus', 'build', 'probe', 'boot', 'warmup', ...measuring, 'other', 'teardown'];
  /** @param {string} stage */
  const rank = (stage) => order.indexOf(order.includes(stage) ? stage : 'other');
  return Object.entries(job.seconds).sort(([a], [b]) => rank(a) - rank(b));
}
