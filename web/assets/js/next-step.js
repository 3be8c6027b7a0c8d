// The answer to "What do I do now?": the command to run or keep, or the step that may lead to one.

/** @import {Child} from './dom.js' */
/** @import {Bisection, Entry, JobLink, Report} from './types.js' */
/** @typedef {[step: string, advice?: string | false]} Step Commands and keys in the advice stand between backticks. */

import { commandDiff, quote, variableTokens } from './command.js';
import { h } from './dom.js';
import { sentence } from './format.js';
import { jobName, judgesBuilds } from './jobs.js';
import { editedFiles, sourcePatches } from './take-home.js';
import { copyButton, facts, maybeLink, notice, prose } from './widgets.js';
import { failureName, hasFailed, isBadBuild, seeksVerdict, tellingJob } from './words.js';

/**
 * The baseline's failure, and the candidate's in validation, each with the job in which it happened.
 * @param {Report} report
 * @param {JobLink} jobLink
 */
const launchFailures = (report, jobLink) => Object.entries({ baseline: report.baseline, candidate: report.candidate }).map(([role, entry]) => {
  if (entry?.outcome !== 'failed') return null;
  const [job, lines] = [tellingJob(entry), entry.log_lines.length ? entry.log_lines : entry.log_tail];
  return notice('bad',
    h('strong', {}, `${judgesBuilds(report) ? `Build ${jobName(report, entry)}` : `The ${role}`} failed: ${failureName(entry.failure_class ?? '')}`),
    lines.length ? h('pre', { tabindex: 0 }, lines.join('\n')) : h('p', {}, entry.reason),
    job !== null && jobLink(job) && maybeLink(jobLink(job), `Job ${job} has the whole log`));
});

const OUT_OF_BUDGET = ['time_exhausted', 'boots_exhausted', 'trials_exhausted', 'gpu_hours_exhausted'];
const INTERRUPTED = ['queue_timeout', 'agent_lost', 'cancelled', 'internal_error'];

/**
 * How to continue a session that was cut short.
 * @param {Report} report
 */
function resumeAdvice({ id, stop_reason: stop, resume_with: setting }) {
  if (setting) return `To continue with twice the budget, run: \`warmlap resume ${id} --set ${setting}\``;
  // A stored report may have no `resume_with`.
  if (OUT_OF_BUDGET.includes(stop ?? '')) return `To continue, raise the limit that ran out: \`warmlap resume ${id} --set budget.LIMIT=TOTAL\``;
  return INTERRUPTED.includes(stop ?? '') && `To continue, run: \`warmlap resume ${id}\``;
}

/**
 * @param {Report} report
 * @returns {Step}
 */
function afterFailure(report) {
  const { stop_reason: stop, stop_detail: detail, baseline } = report;
  // A baseline that failed has a notice of its own, with the lines of its log.
  const cause = detail && baseline.outcome !== 'failed' ? `${sentence(detail)}. ` : '';
  if (stop === 'queue_timeout') return ['Free a node, then continue the session.', `${cause}Start an agent that fits the spec’s \`placement\`, or raise \`budget.queue\`. ${resumeAdvice(report)}`];
  if (stop === 'baseline_accuracy_failed') return ['Find out why the baseline’s answers are wrong, then run the session again.', `${cause}Check the model and its chat template with \`warmlap eval\`.`];
  if (!stop?.startsWith('baseline')) return ['Fix the cause, then continue the session.', `${cause}${resumeAdvice(report) || ''}`];
  const isOwnFault = !baseline.failure_owner || baseline.failure_owner === 'launch';
  return isOwnFault ? ['Read the failure, fix the baseline, then run the session again.', cause] : ['Check the node, then run the session again.', detail ? `${sentence(detail)}.` : false];
}

/** What to try after each `verdict_reason` that is no win. */
const ADVICE = new Map([
  ['no_candidate', 'To search further, add `variants` of your own or widen the spec’s `space`.'],
  ['no_gain', 'To look for a gain elsewhere, try other `variants`.'],
  ['inconclusive', 'To detect a smaller gain, run the session again with more `workload.requests`, or on a quieter node.'],
  ['accuracy', 'Leave out the change that harms the answers. In the dashboard, the candidate’s job lists the answers that changed.'],
  ['accuracy_not_shown', 'To settle whether the answers are worse, run the session again with a scored accuracy check, such as `--set accuracy.task=gsm8k`.'],
  ['slo_unmet', 'To meet the SLOs, lower the load, add GPUs, or relax `objective.slo`. The SLOs table below shows how far off each one is.'],
  ['launch_failed', 'Read the failure before you try this change again.'],
  ['not_engaged', 'Check that this version of the engine supports the change, and that the variant expects the right line in the log.'],
  ['unusable_data', 'Run the session again on a node that nothing else is using.'],
]);

/**
 * Validation's means outweigh the first boot. Goodput bounds single requests, so its percentiles decide nothing.
 * @param {Report} report
 */
const baselineMissesSlo = ({ slos = [], metric, baseline }) => (slos.length && !metric.includes('goodput')
  ? slos.some((slo) => slo.baseline && (slo.baseline.margin_pct ?? -1) < 0)
  : baseline.outcome === 'slo_rejected');

/**
 * @param {Report} report
 * @returns {Step}
 */
function afterNoWin(report) {
  const { verdict_reason: reason, trade_offs: tradeOffs } = report;
  if (hasFailed(report)) return afterFailure(report);
  if (!seeksVerdict(report)) return ['Read the measurements below.', resumeAdvice(report) || 'To look for a faster command, give this one to `warmlap tune`.'];
  const tradeOff = Boolean(tradeOffs?.length) && 'A faster variant was held back. Trade-offs, below, shows what it costs and how to accept it.';
  const advice = ((report.kind === 'tune' || report.verdict !== 'flagged') && resumeAdvice(report)) || ADVICE.get(reason ?? '');
  const isMissed = baselineMissesSlo(report);
  const meeting = [report.candidate, ...report.variants].find((entry) => entry?.outcome === 'measured' && entry.checks?.slo === 'held');
  const nearest = isMissed && meeting && `${meeting.name} met every SLO, but has not won. Its job, under Variants, has its command.`;
  return [isMissed ? 'The baseline misses an SLO, and no better launch is proved.' : 'Keep the baseline.', [nearest, tradeOff, advice].filter(Boolean).join(' ')];
}

/**
 * @param {Report} report
 * @returns {Step}
 */
function afterWin(report) {
  const { id, patch, status, best } = report;
  const resume = resumeAdvice(report);
  const later = status === 'finished' ? resume && `The session was cut short, so there may be more to find. ${resume}` : 'The session has not finished, and may still find a faster one.';
  // Patches to the engine and to the launch file apply in different folders.
  const how = sourcePatches(best).length ? '--out patches` and apply the patches that it writes' : `| patch -p1\` in the folder of ${patch?.file}`;
  const update = patch?.diff && !patch.refusal && `To update ${editedFiles(patch)}, run \`warmlap export ${id} --format patch ${how}.`;
  return ['Switch to the winner.', [update || 'Lines marked − and + show how it differs from the baseline.', later].filter(Boolean).join(' ')];
}

/**
 * @param {Report} report
 * @returns {Step}
 */
function afterWatch({ watch }) {
  if (!watch) return ['Judge this build again.', 'To add it to the series, run `warmlap watch` on it. Running this session again does not add it.'];
  const { result, build, against } = watch;
  const bisect = against && `To find the cause, run \`warmlap bisect SPEC --builds ${quote(`${against},...,${build}`)}\` with the builds between them in place of the dots.`;
  if (result === 'regression') return [`Stay on build ${against}.`, bisect ?? false];
  if (result === 'broken' && !against) return [`Do not deploy build ${build} yet.`, 'There is no working build to compare with, so check the spec too.'];
  if (result === 'broken') return [`Do not deploy build ${build}.`, bisect ?? false];
  if (result === 'improvement') return [`You can move to build ${build}.`];
  if (watch.is_in_doubt) return [`Do not deploy build ${build} yet.`, 'Read the warning, and then run `warmlap watch` on it again.'];
  return ['Nothing needs doing.', 'Run `warmlap watch` again when there is a new build.'];
}

/**
 * @param {Report} report
 * @param {Bisection} bisection
 * @returns {Step}
 */
function afterBisection(report, { result, first_bad: bad, last_good: good }) {
  if (bad) return [`Read what changed between builds ${good} and ${bad}.`, `Stay on build ${good} until that is fixed.`];
  if (result === 'no_difference') return ['Look for the cause elsewhere.', 'Check that the spec’s workload shows the problem, or start the range at an older build.'];
  if (result === 'spread') return ['Bisect a narrower range.', 'Builds tried, below, shows where the speed falls.'];
  if (hasFailed(report)) return afterFailure(report);
  return ['Give the bisection more boots.', resumeAdvice(report) || 'Run it again with a larger `--budget`, or on a quieter node.'];
}

/**
 * The commands of parts hold placeholders, and a patched engine must be built. Only an export does either.
 * @param {Entry} entry
 */
const needsScript = (entry) => Boolean(entry.parts) || sourcePatches(entry).length > 0;

/** @param {Entry} entry */
const inheritedRow = ({ inherited = {} }) => Object.keys(inherited).length > 0 && facts([['Inherited', [
  variableTokens(inherited), h('small', {}, 'The engine got these from the agent’s environment. The command does not set them, so set them yourself.')]]]);

/**
 * The button sits with the launch that it copies, since the advice may name other commands.
 * @param {Report} report
 * @param {Entry} entry
 */
function launchView(report, entry) {
  const isBuilds = judgesBuilds(report);
  const isWinner = !isBuilds && report.verdict === 'validated_win';
  const title = isBuilds ? `Build ${jobName(report, entry)}` : isWinner ? 'The winner' : 'The baseline';
  const script = !isBuilds && needsScript(entry) && `warmlap export ${report.id}${sourcePatches(entry).length ? ' --out winner' : ''}`;
  const copied = script || (!entry.parts && entry.command);
  return [
    h('div', { class: 'row' }, h('h3', {}, title), copied && copyButton(copied, isWinner ? 'primary' : undefined)),
    script && h('p', {}, h('code', {}, script), h('small', {}, 'This command writes a script that starts what is shown below.')),
    commandDiff(report.baseline, entry),
    inheritedRow(entry),
  ];
}

/**
 * The launch to run from now on. A candidate that has not won is never one.
 * @param {Report} report
 */
function launchToRun(report) {
  const { verdict, baseline, best, candidate, watch } = report;
  if (!judgesBuilds(report)) return verdict === 'validated_win' ? best : baseline;
  if (!watch) return null;
  if (!isBadBuild(watch.result)) return candidate;
  return watch.against ? baseline : null;
}

/** @param {Report} report */
function whileUnfinished({ status, awaits_variants: awaitsVariants }) {
  if (status === 'paused') return 'Resume the session when you are ready.';
  if (status === 'queued') return 'Wait for a node, or start an agent that fits the spec.';
  return awaitsVariants ? 'Add a variant. The session has tried all that it has.' : 'Wait for the session to finish.';
}

/**
 * @param {Report} report
 * @returns {Step}
 */
function nextStep(report) {
  const { status, bisection } = report;
  const isBuilds = judgesBuilds(report);
  if (report.verdict === 'validated_win' && !isBuilds) return afterWin(report);
  if (status !== 'finished') return [whileUnfinished(report), !isBuilds && seeksVerdict(report) && 'Keep the baseline until a candidate wins.'];
  if (bisection) return afterBisection(report, bisection);
  return isBuilds ? afterWatch(report) : afterNoWin(report);
}

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 * @returns {Child}
 */
export function nextStepAnswer(report, jobLink) {
  const [[step, advice], launch] = [nextStep(report), launchToRun(report)];
  return [
    h('div', { class: 'step' }, h('p', { class: 'sentence' }, step), advice && h('p', { class: 'muted' }, prose(advice))),
    h('div', { class: 'launch' }, launchFailures(report, jobLink), launch && launchView(report, launch)),
  ];
}
