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
  harmless: ['good', 'The answers are as good as the baseline’s'],
  not_shown: ['warn', 'The answers are not shown to be as good as the baseline’s'],
  harmed: ['bad', 'The answers got worse'],
});

/**
 * Passing the check does not show that the answers are as good. Only a finding does.
 * @param {Accuracy} accuracy
 * @returns {Term}
 */
export function answersTerm(accuracy) {
  if (!accuracy.passed) return ['bad', accuracy.parity.failed ? 'The accuracy check was not completed' : 'The accuracy check failed'];
  return accuracy.finding ? finding(accuracy.finding) : ['good', 'The accuracy check passed'];
}

/**
 * Reasons that say more than their verdicts.
 * @type {Map<string, Term>}
 */
const REASONS = new Map([
  ['inconclusive', ['warn', 'inconclusive']],
  ['accuracy_not_shown', ['warn', 'answers not shown to be as good']],
  ['slo_unmet', ['bad', 'SLOs not met']],
  ['slo', ['bad', 'misses a limit']],
  ['accuracy', ['bad', 'wrong answers']],
  ['not_engaged', ['bad', 'change had no effect']],
  ['drop_in', ['bad', 'loses a feature']],
  ['unearned', ['bad', 'only looks faster']],
]);

export const agentState = vocabulary({
  idle: ['good', 'Idle'],
  busy: ['busy', 'Busy'],
  draining: ['pause', 'Draining'],
  quarantined: ['bad', 'Quarantined'],
  unfit: ['bad', 'Unfit'],
  away: ['warn', 'Away'],
});

const stage = vocabulary({ waiting_for_gpus: ['wait', 'Waiting for GPUs'], warmup: ['busy', 'Untimed round'], eval: ['busy', 'Accuracy check'], timed: ['busy', 'Timed round'] });

/** @param {string} word */
export const stageName = (word) => stage(word)[1];

const phase = vocabulary({ explore: ['busy', 'Search'], validate: ['busy', 'Validation'] });

/** @param {string} word */
export const phaseName = (word) => phase(word)[1];

const STOPS = new Map([
  ['converged', 'the search stopped improving'],
  ['space_exhausted', 'nothing left to try'],
  ['time_exhausted', 'out of time'],
  ['boots_exhausted', 'out of boots'],
  ['trials_exhausted', 'out of trials'],
  ['gpu_hours_exhausted', 'out of GPU hours'],
  ['conc_sweep_failed', 'the sweep failed'],
  ['baseline_failed', 'the baseline failed'],
  ['baseline_arg_error', 'the engine refused the baseline’s arguments'],
  ['baseline_accuracy_failed', 'the baseline failed the accuracy check'],
  ['queue_timeout', 'no node became free in time'],
  ['agent_lost', 'the agent was lost'],
]);

/**
 * Why a session stopped, as the rest of a sentence.
 * @param {string} word
 */
export const stopName = (word) => STOPS.get(word) ?? plain(word);

const FAILURE_NAMES = new Map([
  ['argument', 'flag refused'],
  ['unsupported', 'unsupported settings'],
  ['kv_cache', 'too little KV cache'],
  ['model', 'model did not load'],
  ['device', 'no usable GPU'],
  ['collective', 'NCCL or RCCL error'],
  ['request', 'request error'],
  ['eval', 'error in the accuracy check'],
  ['patch', 'patch does not apply'],
  ['build', 'build error'],
  ['not_engaged', 'change had no effect'],
  ['program', 'missing program, image or secret'],
  ['port', 'port problem'],
  ['gpu_busy', 'GPU in use'],
  ['node', 'node fault'],
]);

/**
 * As the rest of a sentence.
 * @param {string} word A failure's class.
 */
export const failureName = (word) => FAILURE_NAMES.get(word) ?? plain(word);

const result = vocabulary({
  first: ['info', 'First'],
  steady: ['idle', 'Steady'],
  regression: ['bad', 'Regression'],
  improvement: ['good', 'Improvement'],
  broken: ['bad', 'Broken'],
  spread: ['warn', 'Spread over builds'],
  inconclusive: ['warn', 'Inconclusive'],
});

/**
 * What `watch` or `bisect` found. A build's name is kept as it is.
 * @param {string} word Such as "steady" or "first bad: v3".
 * @returns {Term}
 */
export const resultTerm = (word) => (word.startsWith('first bad: ') ? ['bad', capital(word)] : result(word));

/**
 * @param {{result: string, is_in_doubt?: boolean}} build
 * @returns {Term}
 */
export const buildTerm = (build) => (build.is_in_doubt ? ['warn', `${resultTerm(build.result)[1]}, in doubt`] : resultTerm(build.result));

/** @type {Record<'yet' | 'ever', Term>} */
export const NO_RESULT = { yet: ['wait', 'No result yet'], ever: ['idle', 'Not judged'] };

/**
 * Whether a build's gain is proved.
 * @param {string} word Its result.
 */
export const isStep = (word) => word === 'regression' || word === 'improvement';

/**
 * Whether the build before it is the one to deploy.
 * @param {string} word A build's result.
 */
export const isBadBuild = (word) => word === 'regression' || word === 'broken';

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
