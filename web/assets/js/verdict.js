// The answer to "What did I gain?": the verdict, in a figure and a sentence.

/** @import {Child} from './dom.js' */
/** @import {Capacity, Report} from './types.js' */
/** @import {Tone} from './widgets.js' */

import { h } from './dom.js';
import { capital, count, estimate, gain, interval, plain } from './format.js';
import { isLowerBetter, metricName, metricValue, readMetric } from './metrics.js';
import { buildFinding } from './report-builds.js';
import { badge, changeParts, facts } from './widgets.js';
import { hasFailed, seeksVerdict, stopName, verdictTerm } from './words.js';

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
  const lead = typeof searched === 'number' && `The candidate showed ${estimate(searched)} in the search`;
  if (hasFailed(report)) return `The session ended without a result: ${stopName(report.stop_reason ?? '')}.`;
  if (!seeksVerdict(report)) return `A ${plain(report.kind)} only takes measurements, so it has no verdict.`;
  if (status === 'finished') {
    if (report.verdict_reason === 'slo_unmet') return 'Neither the baseline nor any variant meets the SLOs.';
    if (report.verdict_reason === 'no_candidate' && report.trade_offs?.length) return 'A variant looked faster, but a check held it back.';
    if (report.verdict_reason === 'no_candidate') return 'No variant beat the baseline.';
    const why = report.verdict_reason === 'no_budget' ? 'The budget ran out before validation.' : 'The session stopped before validation decided.';
    return lead ? `${why} ${lead}, which is only an estimate.` : why;
  }
  if (candidatePairs(report).length) return 'The candidate is being validated against the baseline on fresh boots.';
  if (lead) return `${lead}. That is only an estimate until it is validated.`;
  return baseline.metrics ? 'The baseline is measured, and nothing has beaten it so far.' : 'Nothing has been measured yet.';
}

/** @param {Report} report */
function verdictSentence(report) {
  if (!report.verdict || report.verdict === 'unvalidated') return unvalidatedSentence(report);
  if (report.verdict === 'validated_win') {
    if (report.gain_pct === null) return 'The winner serves requests within the SLOs, while the baseline served none in some rounds.';
    return report.won_on === 'slo' ? `The winner meets the SLOs that the baseline misses, and ${effect(report)}.` : `The winner ${effect(report)}.`;
  }
  switch (report.verdict_reason) {
    case 'no_gain': return 'On fresh boots, the candidate’s gain was too small to count.';
    case 'inconclusive': return 'The difference between the candidate and the baseline may be noise.';
    case 'regression': return `The candidate is worse: it ${effect(report)}.`;
    case 'accuracy': return 'The candidate gets answers wrong, so its speed does not count.';
    case 'accuracy_not_shown': return 'The candidate is faster, but its answers are not shown to be as good as the baseline’s.';
    case 'slo': return report.candidate?.outcome === 'held_back'
      ? 'The candidate makes another metric worse than the spec allows.'
      : 'Fresh boots did not confirm that the candidate meets the SLOs.';
    case 'drop_in': return 'The candidate cannot do all that the baseline can.';
    case 'unearned': return 'The candidate only looks faster. Its gain comes from how it counts or sends tokens.';
    case 'launch_failed': return 'The candidate failed on a fresh boot.';
    case 'not_engaged': return 'The candidate’s log never showed that its change took effect.';
    case 'unusable_data': return 'Too many validation pairs failed or were disturbed, so nothing could be compared.';
    default: return `${capital(plain(report.verdict))}${report.verdict_reason ? `: ${plain(report.verdict_reason)}` : ''}.`;
  }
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
    typeof before === 'number' && !report.levels?.length && (hasGain || report.verdict === 'validated_win'
      ? h('p', { class: 'before-after' }, `${metricValue(metric, before)} → ${metricValue(metric, after)}`)
      : h('p', { class: 'muted' }, `Baseline ${metricName(metric)}: ${metricValue(metric, before)}`)));
}

/** @param {Capacity} capacity */
function fleetSize({ summary, rate, baseline, best }) {
  const gaps = new Set([baseline, best].flatMap(({ name, reason }) => (reason ? `No size for ${name}: ${reason}` : [])));
  const size = summary && h('div', {}, h('strong', {}, summary), rate !== null && `, for ${rate} requests a second`);
  return (size || gaps.size > 0) && [size, [...gaps].map((gap) => h('div', {}, gap))];
}

/**
 * @param {Report} report
 * @param {boolean} hasLinks
 * @returns {{tone: Tone, answer: Child}}
 */
export function gainAnswer(report, hasLinks) {
  const found = buildFinding(report, hasLinks);
  if (found) return { tone: found.tone, answer: found.summary };
  const { verdict, best, candidate, capacity } = report;
  const [label, changed] = verdict === 'validated_win' ? ['What changed', best] : ['The candidate', candidate];
  return {
    tone: verdictTerm(report)[0],
    answer: [
      verdictSummary(report),
      facts([[label, changed && h('code', {}, changeParts(changed.change || changed.name))], ['Capacity', capacity && fleetSize(capacity)]]),
    ],
  };
}
