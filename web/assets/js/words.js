// The server's vocabularies as labels and tones. A word that is not listed here is shown as it is.

/** @import {Accuracy, Entry, Headline, Session} from './types.js' */
/** @import {Tone} from './widgets.js' */
/** @typedef {[Tone, string]} Term */

import { capital, plain } from './format.js';

/**
 * @param {Record<string, Term>} known
 * @returns {(word: string) => Term}
 */
const vocabulary = (known) => (word) => (Object.hasOwn(known, word) ? known[word] : ['idle', capital(plain(word))]);

/**
 * The list and its filter both take their words from these two.
 * @type {Record<string, Term>}
 */
export const STATUSES = {
  running: ['busy', 'Running'],
  waiting: ['wait', 'Waiting'],
  queued: ['wait', 'Queued'],
  paused: ['pause', 'Paused'],
  finished: ['idle', 'Finished'],
  failed: ['bad', 'Failed'],
  cancelled: ['idle', 'Cancelled'],
};

/** @type {Record<string, Term>} */
export const VERDICTS = {
  validated_win: ['good', 'Validated win'],
  validated_no_win: ['idle', 'No win'],
  flagged: ['bad', 'Flagged'],
  unvalidated: ['idle', 'Not validated'],
  pending: ['wait', 'No verdict yet'],
};

const [status, verdict] = [STATUSES, VERDICTS].map(vocabulary);

const outcome = vocabulary({
  running: ['busy', 'Running'],
  pending: ['wait', 'Not tried yet'],
  accuracy_rejected: ['warn', 'Wrong answers'],
  slo_rejected: ['warn', 'Missed an SLO'],
  held_back: ['warn', 'Held back'],
  failed: ['bad', 'Failed'],
});

const finding = vocabulary({
  harmless: ['good', 'The answers held'],
  not_shown: ['warn', 'The answers are not shown to hold'],
  harmed: ['bad', 'The answers are worse'],
});

/**
 * A gate that is passed does not show that the answers held. Only a finding does.
 * @param {Accuracy} accuracy
 * @returns {Term}
 */
export function answersTerm(accuracy) {
  if (!accuracy.passed) return ['bad', 'The accuracy gate failed'];
  return accuracy.finding ? finding(accuracy.finding) : ['good', 'The accuracy gate passed'];
}

/**
 * Reasons that say more than their verdicts.
 * @type {Map<string, Term>}
 */
const REASONS = new Map([
  ['inconclusive', ['warn', 'inconclusive']],
  ['accuracy_not_shown', ['warn', 'answers unproven']],
  ['slo_unmet', ['bad', 'SLOs unmet']],
  ['slo', ['bad', 'SLO']],
  ['drop_in', ['bad', 'does less']],
  ['unearned', ['bad', 'unearned gain']],
]);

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

const failure = vocabulary({ patch: ['bad', 'Patch does not apply'], build: ['bad', 'Build error'] });

/**
 * In lower case, as the rest of a sentence.
 * @param {string} word A failure's class.
 */
export const failureName = (word) => failure(word)[1].toLowerCase();

const result = vocabulary({
  first: ['info', 'First'],
  steady: ['idle', 'Steady'],
  regression: ['bad', 'Regression'],
  improvement: ['good', 'Improvement'],
  broken: ['bad', 'Broken'],
  spread: ['warn', 'Spread'],
  inconclusive: ['warn', 'Inconclusive'],
});

/**
 * What `watch` or `bisect` found. A build's name is kept as it is.
 * @param {string} word Such as "steady" or "first bad: v3".
 * @returns {Term}
 */
export const resultTerm = (word) => (word.startsWith('first bad: ') ? ['bad', capital(word)] : result(word));

/** @type {Record<'yet' | 'ever', Term>} */
export const NO_RESULT = { yet: ['wait', 'No result yet'], ever: ['idle', 'Not judged'] };

/**
 * Whether a build's gain is proved.
 * @param {string} word Its result.
 */
export const isStep = (word) => word === 'regression' || word === 'improvement';

/**
 * What a session of `watch` or `bisect` has in place of a verdict.
 * @param {Session} session
 */
export function findingTerm({ kind, series, finding: found, status: state }) {
  if (found) return resultTerm(found);
  return kind === 'bisect' || series ? NO_RESULT[state === 'finished' ? 'ever' : 'yet'] : undefined;
}

const FAILURES = ['baseline_failed', 'baseline_arg_error', 'baseline_accuracy_failed', 'queue_timeout', 'agent_lost', 'internal_error'];

/** @param {Headline} session */
export const hasFailed = (session) => FAILURES.includes(session.stop_reason ?? '');

/**
 * "Finished" alone would hide that a session broke, and "running" that it has no node.
 * @param {Headline & {waiting_reason?: string | null}} session
 */
export function statusWord(session) {
  if (hasFailed(session)) return 'failed';
  if (session.stop_reason === 'cancelled') return 'cancelled';
  return session.status === 'running' && session.waiting_reason ? 'waiting' : session.status;
}

/** @param {Parameters<typeof statusWord>[0]} session */
export const statusTerm = (session) => status(statusWord(session));

/**
 * To the server, a session of `watch` is a comparison.
 * @param {{kind: string, series?: string}} session
 */
export const kindName = ({ kind, series }) => (series ? 'watch' : kind);

/**
 * Whether a session of this kind sets out to prove a gain.
 * @param {Headline} session
 */
export const seeksVerdict = ({ kind }) => kind === 'tune' || kind === 'compare';

/**
 * It starts with the word that the list's filter has for it.
 * @param {Headline} session
 * @returns {Term}
 */
export function verdictTerm(session) {
  if (!session.verdict) return VERDICTS.pending;
  const [tone, label] = verdict(session.verdict);
  if (session.verdict === 'unvalidated' && !seeksVerdict(session)) return [tone, `${label}: a ${plain(session.kind)}`];
  const reason = session.verdict_reason ?? '';
  const [reasonTone, detail] = REASONS.get(reason) ?? [tone, session.verdict === 'flagged' ? plain(reason) : ''];
  return [reasonTone, detail ? `${label}: ${detail}` : label];
}

/**
 * The job that shows why a launch is out, or else the one that tried it.
 * @param {Entry} entry
 */
export const tellingJob = (entry) => entry.failed_job ?? entry.job;

/**
 * @param {Entry} entry
 * @returns {Term}
 */
export function outcomeTerm(entry) {
  const [tone, label] = outcome(entry.outcome);
  if (entry.failure_owner && entry.failure_owner !== 'launch') return ['idle', `Stopped by the ${entry.failure_owner}`];
  return [tone, entry.failure_class ? `${label}: ${failureName(entry.failure_class)}` : label];
}
