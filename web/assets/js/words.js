// The server's vocabularies as labels and tones. A word that is not listed here is shown as it is.

/** @import {Entry, Headline} from './types.js' */
/** @import {Tone} from './widgets.js' */
/** @typedef {[Tone, string]} Term */

import { capital, plain } from './format.js';
import { badge } from './widgets.js';

/**
 * @param {Record<string, Term>} known
 * @returns {(word: string) => Term}
 */
const vocabulary = (known) => (word) => (Object.hasOwn(known, word) ? known[word] : ['idle', capital(plain(word))]);

const status = vocabulary({ queued: ['wait', 'Queued'], running: ['busy', 'Running'], paused: ['pause', 'Paused'] });

const verdict = vocabulary({
  validated_win: ['good', 'Validated win'],
  validated_no_win: ['idle', 'No win'],
  flagged: ['bad', 'Flagged'],
  unvalidated: ['idle', 'Not validated'],
});

const outcome = vocabulary({
  accuracy_rejected: ['warn', 'Wrong answers'],
  slo_rejected: ['warn', 'Missed an SLO'],
  failed: ['bad', 'Failed'],
});

export const agentState = vocabulary({
  idle: ['good', 'Idle'],
  busy: ['busy', 'Busy'],
  draining: ['pause', 'Draining'],
  quarantined: ['bad', 'Quarantined'],
  unfit: ['bad', 'Unfit'],
  away: ['warn', 'Away'],
});

const stage = vocabulary({ waiting_for_gpus: ['wait', 'Waiting for GPUs'], warmup: ['busy', 'Warm-up'], timed: ['busy', 'Timed round'] });

/** @param {string} word */
export const stageName = (word) => stage(word)[1];

const FAILURES = ['baseline_failed', 'baseline_arg_error', 'baseline_accuracy_failed', 'queue_timeout', 'agent_lost', 'internal_error'];

/** @param {Headline} session */
export const hasFailed = (session) => FAILURES.includes(session.stop_reason ?? '');

/**
 * "Finished" alone would hide that a session broke, and "running" that it has no node.
 * @param {Headline & {waiting_reason?: string | null}} session
 * @returns {Term}
 */
export function statusTerm(session) {
  if (hasFailed(session)) return ['bad', 'Failed'];
  if (session.stop_reason === 'cancelled') return ['idle', 'Cancelled'];
  if (session.status === 'running' && session.waiting_reason) return ['wait', 'Waiting'];
  return status(session.status);
}

/**
 * Whether a session of this kind sets out to prove a gain.
 * @param {Headline} session
 */
export const seeksVerdict = ({ kind }) => kind === 'tune' || kind === 'compare';

/**
 * @param {Headline} session
 * @returns {Term}
 */
export function verdictTerm(session) {
  if (session.verdict === 'unvalidated' && !seeksVerdict(session)) return ['idle', capital(plain(session.kind))];
  if (session.verdict === 'unvalidated' && session.status !== 'finished') return ['wait', 'No verdict yet'];
  const [tone, label] = verdict(session.verdict);
  const reason = session.verdict_reason === 'slo' ? 'SLO' : plain(session.verdict_reason ?? '');
  if (reason === 'inconclusive') return ['warn', 'Inconclusive'];
  return [tone, session.verdict === 'flagged' && reason ? `${label}: ${reason}` : label];
}

/** @param {Entry} entry */
export function outcomeBadge(entry) {
  const [tone, label] = outcome(entry.outcome);
  return badge(tone, entry.failure_class ? `${label}: ${plain(entry.failure_class)}` : label);
}
