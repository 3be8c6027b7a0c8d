// What follows from the record of a job that has ended.

/** @import {Job} from './types.js' */

const STAGE_ORDER = ['waiting_for_gpus', 'probe', 'boot', 'warmup', 'eval', 'timed', 'teardown'];

/** @param {Job} job */
export const lengthOf = (job) => Object.values(job.seconds).reduce((sum, seconds) => sum + seconds, 0);

/** @param {Job} job */
export const endOf = (job) => job.start_seconds + lengthOf(job);

/**
 * Its stages and their seconds, in the order that they ran.
 * @param {Job} job
 * @param {string} [mode] In isolation the eval comes after the timed round.
 */
export function stagesOf(job, mode) {
  /** @param {string} stage */
  const rank = (stage) => {
    if (stage === 'eval' && mode === 'isolated_server') return STAGE_ORDER.indexOf('timed') + 0.5;
    return STAGE_ORDER.includes(stage) ? STAGE_ORDER.indexOf(stage) : STAGE_ORDER.length - 1.25;
  };
  return Object.entries(job.seconds).sort(([a], [b]) => rank(a) - rank(b));
}
