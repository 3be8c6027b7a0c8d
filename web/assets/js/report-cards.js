// The panels of a report that hold no chart and no state.

/** @import {Effect, Metrics, Report} from './types.js' */
/** @import {Row} from './intervals.js' */

import { commandDiff } from './command.js';
import { h } from './dom.js';
import { NOTHING, capital, count, duration, gain, plain } from './format.js';
import { forest } from './intervals.js';
import { jobName, judgesBuilds } from './jobs.js';
import { isLowerBetter, metricName, metricValue, readMetric, sloText } from './metrics.js';
import { rooflineFact } from './report-insight.js';
import { hardwareSummary, workloadSummary } from './summaries.js';
import { table } from './table.js';
import { candidatePairs } from './verdict.js';
import { card, changeParts, empty, facts } from './widgets.js';
import { isBadBuild } from './words.js';

const HEADLINE_METRICS = ['output_throughput', 'median_ttft_ms', 'p99_ttft_ms', 'median_tpot_ms', 'p99_tpot_ms', 'p99_e2el_ms', 'cached_share', 'tokens_per_joule'];

/**
 * The launch that was put to the test, if the first screen does not show it.
 * @param {Report} report
 */
export function candidateCard(report) {
  const { verdict, baseline, candidate, watch, evidence: { spec: { watching } } } = report;
  if (!candidate) return null;
  if (!judgesBuilds(report)) return verdict !== 'validated_win' && card('Candidate', 'How the candidate differs from the baseline. It has not won.', commandDiff(baseline, candidate));
  if (!watching || (watch && !isBadBuild(watch.result))) return null;
  return card('This build', watching.against && `How the command of build ${watching.build} differs from that of ${watching.against.build}.`, commandDiff(baseline, candidate));
}

/** @param {Report} report */
export function validationCard(report) {
  const { metric, gain_pct: overall } = report;
  const pairs = candidatePairs(report);
  /** @type {Row[]} */
  const rows = pairs.map((pair, at) => ({
    label: `Pair ${at + 1}`,
    note: [
      !report.levels?.length && [pair.baseline_metrics, pair.candidate_metrics].map((metrics) => metricValue(metric, readMetric(metrics, metric))).join(' → '),
      `${pair.first === 'baseline' ? 'baseline' : 'candidate'} first`,
    ].filter(Boolean).join(', '),
    gain: pair.gain_pct,
    look: 'baseline',
  }));
  if (overall !== null) {
    rows.push({ label: h('strong', {}, 'All pairs'), gain: overall, interval: report.gain_ci95_pct, look: report.verdict === 'validated_win' ? 'proof total' : 'baseline total' });
  }
  const others = Map.groupBy(report.evidence.pairs.filter((pair) => !pairs.includes(pair)), (pair) => pair.candidate);
  return card('Validation', 'Each pair is a fresh boot of the baseline and one of the candidate. The vertical line marks no change.',
    rows.length ? forest(rows) : empty(report.status === 'finished' ? 'No pair was completed.' : 'No pair has been completed yet.'),
    [...others].map(([name, own]) => h('small', {}, `Also validated: ${name}, with ${own.map((pair) => gain(pair.gain_pct)).join(', ')}`)));
}

/** @param {Report} report */
export function contributionsCard({ explanation: { changes, left_out: leftOut, failing_regions: failing } }) {
  /**
   * @param {Effect} effect
   * @param {boolean} isKept
   * @returns {Row}
   */
  const row = ({ change, name, measured, needed_because: need, gain_pct, gain_ci95_pct }, isKept) => ({
    label: h('code', {}, changeParts(change || name)),
    note: [!isKept && 'Left out: it made no difference', need && `Needed: ${need}`, !measured && 'Predicted, not measured'].filter(Boolean).join('. '),
    gain: gain_pct,
    interval: gain_ci95_pct,
    isEstimate: true,
    look: (isKept ? 'trial' : 'baseline') + (measured ? '' : ' hollow'),
  });
  const rows = [...changes.map((effect) => row(effect, true)), ...leftOut.map((effect) => row(effect, false))];
  if (!rows.length && !failing.length) return null;
  return card('What each change adds', 'The search’s estimate of each change, with the other changes in place. These may not add up to the validated gain.',
    rows.length > 0 && forest(rows),
    failing.length > 0 && h('p', { class: 'muted' }, 'Launches failed or were rejected with ', failing.map((region, at) => [at > 0 && ', ', h('code', {}, region)])));
}

/**
 * @param {string[]} first The metrics that matter most.
 * @param {[title: string, metrics: Metrics | null][]} arms One, or two.
 * @param {Record<string, number | null> | null} changes `null` shows none. One that is given replaces the plain ratio.
 */
export function metricsTable(first, arms, changes) {
  // A zero, such as a cached share of random prompts, is worth a row only if the session is about it.
  const isShown = (/** @type {string} */ name) => arms.map(([, metrics]) => readMetric(metrics, name)).some((value) => value || (value === 0 && first.includes(name)));
  const names = [...new Set([...first, ...HEADLINE_METRICS])].filter(isShown);
  if (!names.length) return empty('Nothing has been measured.');
  /** @param {string} name */
  function change(name) {
    const [before, after] = arms.map(([, metrics]) => readMetric(metrics, name));
    const percent = changes?.[name] ?? (before && typeof after === 'number' ? (after / before - 1) * 100 : null);
    if (percent === null) return NOTHING;
    return [gain(percent), Math.abs(percent) >= 0.05 && name !== 'cached_share' && h('span', { class: 'muted aside' }, percent > 0 !== isLowerBetter(name) ? 'better' : 'worse')];
  }
  return table([
    { title: 'Metric', cell: (name) => capital(metricName(name)) },
    ...arms.map(([title, metrics]) => ({ title, look: 'num', cell: (/** @type {string} */ name) => metricValue(name, readMetric(metrics, name)) })),
    ...(changes ? [{ title: 'Change', look: 'num', cell: change }] : []),
  ], names);
}

/**
 * @param {Report} report
 * @returns {[title: string, metrics: Metrics | null][]}
 */
export function armsOf({ verdict, baseline, candidate, evidence: { spec: { watching } } }) {
  if (!candidate?.metrics) return [['Baseline', baseline.metrics]];
  return watching && !watching.against ? [['This build', candidate.metrics]] : [['Baseline', baseline.metrics], [watching ? 'This build' : verdict === 'validated_win' ? 'Winner' : 'Candidate', candidate.metrics]];
}

/** @param {Report} report */
export function metricsCard(report) {
  const [{ metric, evidence }, arms] = [report, armsOf(report)];
  const hint = candidatePairs(report).length ? `Means over the validation pairs. A small difference may be noise.` : 'From single boots, so a difference may be noise.';
  // A ratio of means is a little off the validated gain, and the page has one figure for that.
  const validated = report.gain_pct === null || report.levels?.length ? null : report.gain_pct * (isLowerBetter(metric) ? -1 : 1);
  return card('Metrics', hint, metricsTable([metric, ...Object.keys(evidence.spec.objective.slo)], arms, arms.length > 1 ? { [metric]: validated } : null));
}

/** @param {Report} report */
export function evidenceCard(report) {
  const { evidence, measurement_mode: mode, metric, spent, id } = report;
  const { spec, node } = evidence;
  /** @param {string | null} text */
  const ofBaseline = (text) => (text && judgesBuilds(report) ? `${text} (that of build ${jobName(report, report.baseline)})` : text);
  return card('Setup', 'What was measured, and on what. The results may differ on another setup.',
    facts([
      ['Model', report.model],
      ['Engine', [evidence.engine, ofBaseline(evidence.engine_version)].filter(Boolean).join(' ')],
      ['Image', ofBaseline(evidence.image_digest)],
      ['Hardware', node && hardwareSummary(evidence)],
      ['Driver', node?.driver],
      ['Roofline', rooflineFact(report)],
      ['Workload', workloadSummary(evidence.workload)],
      ['Objective', metricName(metric) + (spec.objective.levels?.length ? `, at concurrency ${spec.objective.levels.join(', ')}` : '')],
      ['SLOs', Object.entries(spec.objective.slo).map(([name, bound]) => sloText(name, bound)).join(', ')],
      ['Measurement mode', plain(mode)],
      ['Spent', `${count(spent.boots, 'boot')} in ${duration(spent.run_seconds)}, after ${duration(spent.queued_seconds)} in the queue`],
      ['Session', h('code', {}, id)],
    ]),
    h('details', {}, h('summary', {}, 'The full spec, with its defaults'), h('pre', { tabindex: 0 }, JSON.stringify(spec, null, 2))));
}
