// What a session found, in a sentence, and the grounds for believing it.

/** @import {Ground} from './safety.js' */
/** @import {Report} from './types.js' */

import { h } from './dom.js';
import { capital, count, estimate, gain, interval, plain, sentence } from './format.js';
import { isLowerBetter, metricName, metricValue, readMetric } from './metrics.js';
import { buildFinding } from './report-builds.js';
import { checkGrounds, sideEffectGrounds } from './safety.js';
import { badge, icon } from './widgets.js';
import { answersTerm, hasFailed, seeksVerdict, verdictTerm } from './words.js';

/** @param {Report} report */
export const candidatePairs = ({ evidence, candidate }) => evidence.pairs.filter((pair) => pair.candidate === candidate?.name);

/** @param {Report} report */
function effect({ metric, levels, gain_pct: percent }) {
  // A gain over no good request has no size.
  if (percent === null) return `changes ${metricName(metric)}`;
  const hasRisen = percent >= 0 !== isLowerBetter(metric);
  return `${hasRisen ? 'raises' : 'lowers'} ${metricName(metric)} by ${Math.abs(percent).toFixed(1)}%${levels?.length ? ` over ${count(levels.length, 'load level')}` : ''}`;
}

/** @param {Report} report */
function unvalidatedSentence(report) {
  const { candidate, baseline, status } = report;
  const searched = candidate?.search_gain_pct;
  const lead = typeof searched === 'number' && `The candidate showed ${estimate(searched)} in the search, which proves nothing`;
  if (hasFailed(report)) return `The session failed before it could prove anything (${plain(report.stop_reason ?? '')}).`;
  if (!seeksVerdict(report)) return `A ${plain(report.kind)} measures, and gives no verdict.`;
  if (status === 'finished') {
    if (report.verdict_reason === 'slo_unmet') return 'Neither the baseline nor any launch that was tried meets the SLOs.';
    if (report.verdict_reason === 'no_candidate' && report.trade_offs?.length) return 'What looked faster was held back. Keep the baseline, or accept a trade-off.';
    if (report.verdict_reason === 'no_candidate') return 'Nothing that was tried beat the baseline, so there was nothing to validate.';
    const why = report.verdict_reason === 'no_budget' ? 'The budget had no room for validation.' : 'The session stopped before validation decided.';
    return lead ? `${why} ${lead}.` : why;
  }
  if (candidatePairs(report).length) return 'The candidate is being validated against the baseline on fresh boots.';
  if (lead) return `${lead} until it is validated.`;
  return baseline.metrics ? 'The baseline is measured, and nothing has beaten it so far.' : 'Nothing has been measured yet.';
}

/** @param {Report} report */
function verdictSentence(report) {
  if (!report.verdict || report.verdict === 'unvalidated') return unvalidatedSentence(report);
  if (report.verdict === 'validated_win') {
    if (report.gain_pct === null) return 'The new command serves requests within the SLOs, where the baseline had rounds with none.';
    return report.won_on === 'slo' ? `The new command meets the SLOs that the baseline misses, and ${effect(report)}.` : `The new command ${effect(report)}.`;
  }
  switch (report.verdict_reason) {
    case 'no_gain': return 'On fresh boots the candidate gained nothing worth having. Keep the baseline.';
    case 'inconclusive': return 'Fresh boots could not tell the candidate from the baseline. Keep the baseline.';
    case 'regression': return `The candidate is worse: it ${effect(report)}. Keep the baseline.`;
    case 'accuracy': return 'The candidate gets answers wrong, so its speed does not count. Keep the baseline.';
    case 'accuracy_not_shown': return 'The candidate is held back, since its answers are not shown to hold. Keep the baseline.';
    case 'slo': return report.candidate?.outcome === 'held_back'
      ? 'The candidate makes another figure worse than the spec allows. Keep the baseline.'
      : 'The candidate is not shown to meet the SLOs on fresh boots.';
    case 'drop_in': return 'The candidate cannot do all that the baseline can. Keep the baseline.';
    case 'unearned': return 'The candidate only looks faster: its gain is in the measurement, and not in the work. Keep the baseline.';
    case 'launch_failed': return 'The candidate failed on a fresh boot. Keep the baseline.';
    case 'not_engaged': return 'The candidate’s log never showed that its change took effect. Keep the baseline.';
    case 'unusable_data': return 'Too many validation pairs failed or were disturbed, so nothing could be compared.';
    default: return `${capital(plain(report.verdict))}${report.verdict_reason ? `: ${plain(report.verdict_reason)}` : ''}.`;
  }
}

/**
 * @param {Report} report
 * @returns {Ground[]}
 */
function grounds(report) {
  const { gain_ci95_pct: bounds, detectable_pct: detectable, candidate } = report;
  const [pairs, accuracy] = [candidatePairs(report).length, (candidate ?? report.baseline).accuracy];
  const pending = report.status === 'finished' ? 'idle' : 'wait';
  /** @type {Ground[]} */
  const rows = [];
  if (pairs) rows.push([pairs > 1 ? 'good' : 'warn', `${count(pairs, 'pair')} of fresh boots`, 'Baseline and candidate on the same GPUs']);
  else rows.push([pending, 'No pair of fresh boots', 'Only validation can show a gain']);

  if (report.verdict_reason === 'unusable_data' && report.stop_detail) rows.push(['bad', 'Unusable pairs', report.stop_detail]);

  if (bounds && bounds[0] > 0) rows.push(['good', 'The interval is above zero', `95%: ${interval(bounds)}`]);
  else if (bounds && bounds[1] < 0) rows.push(['bad', 'The interval is below zero', `95%: ${interval(bounds)}`]);
  else if (bounds) rows.push(['warn', 'The interval includes zero', detectable ? `An effect under ${gain(detectable).slice(1)} could have been missed` : interval(bounds)]);
  else if (report.gain_pct !== null) rows.push(['warn', 'There is no interval', 'One pair has no spread']);

  if (accuracy?.task === 'none') rows.push(['warn', 'Accuracy was not checked', 'The spec turned the gate off']);
  else if (!accuracy) rows.push([pending, 'No answers checked', 'Speed without a passed gate is no result']);
  else if (!candidate && accuracy.passed) rows.push(['good', 'The baseline’s answers are sound', accuracy.reason]);
  else {
    const [tone, claim] = answersTerm(accuracy);
    const details = new Set([accuracy.grounds, accuracy.reason].flatMap((detail) => (detail ? sentence(detail) : [])));
    rows.push([tone, claim + (tone === 'good' && !pairs ? ' in the search' : ''), [...details].join('. ')]);
  }

  // A build is not a candidate that checks could hold back, and its result tells of any that it fails.
  if (candidate && !report.watch) rows.push(...checkGrounds(candidate, pending));
  rows.push(...sideEffectGrounds(report));
  const isTold = report.watch || report.verdict_reason === 'accuracy_not_shown' || ['accuracy_rejected', 'skipped'].includes(candidate?.outcome ?? '');
  if (candidate?.reason && !isTold) rows.push(['bad', capital(plain(candidate.outcome)), sentence(candidate.reason)]);
  if (report.simulated) rows.push(['warn', 'Simulated engine', 'These numbers say nothing about a real one']);
  return rows;
}

/** @param {Report} report */
export function verdictSummary(report) {
  const { metric, baseline, candidate, gain_pct: percent } = report;
  const [tone, label] = verdictTerm(report);
  // A gain that a check stopped is no result, and must not be the largest thing on the page.
  const isStopped = report.verdict === 'flagged' ? report.verdict_reason !== 'regression' : ['accuracy_not_shown', 'slo_unmet'].includes(report.verdict_reason ?? '');
  const hasGain = percent !== null && !isStopped;
  const [before, after] = [baseline, candidate].map((entry) => readMetric(entry?.metrics, metric));
  return h('div', { class: `finding ${tone}` },
    badge(tone, label),
    hasGain && h('p', { class: report.won_on === 'slo' ? 'figure cost' : 'figure' }, h('strong', {}, gain(percent)),
      report.gain_ci95_pct && h('span', { class: 'muted' }, `95% interval ${interval(report.gain_ci95_pct)}`)),
    h('p', { class: 'sentence' }, verdictSentence(report)),
    // Over several levels the gain is a mean, which the figures of one level would contradict.
    typeof before === 'number' && !report.levels?.length && h('p', { class: 'muted' },
      hasGain || report.verdict === 'validated_win' ? `${metricValue(metric, before)} → ${metricValue(metric, after)}` : `Baseline ${metricName(metric)}: ${metricValue(metric, before)}`));
}

/**
 * @param {Report} report
 * @param {boolean} hasLinks
 */
export function verdictPanel(report, hasLinks) {
  const found = buildFinding(report, hasLinks);
  const hasGrounds = found ? typeof report.watch?.gain_pct === 'number' : seeksVerdict(report) && report.baseline.outcome !== 'failed';
  return h('section', { class: `card verdict ${found?.tone ?? verdictTerm(report)[0]}`, 'aria-label': found ? 'Result' : 'Verdict' },
    found?.summary ?? verdictSummary(report),
    hasGrounds && h('ul', { class: 'grounds', 'aria-label': 'Grounds' },
      grounds(report).map(([tone, claim, detail]) => h('li', {}, icon(tone), h('div', {}, h('strong', {}, claim), h('small', {}, detail))))));
}
