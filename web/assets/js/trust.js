// The answer to "Can I trust it?": a sentence, and the grounds for it.

/** @import {Ground} from './safety.js' */
/** @import {Bisection, Report} from './types.js' */
/** @import {Tone} from './widgets.js' */

import { h } from './dom.js';
import { count, gain, interval, sentence } from './format.js';
import { judgesBuilds } from './jobs.js';
import { checkGrounds, sideEffectGrounds } from './safety.js';
import { candidatePairs } from './verdict.js';
import { icon, prose } from './widgets.js';
import { answersTerm, hasFailed, isStep, outcomeTerm, seeksVerdict } from './words.js';

const [NO_INTERVAL, UNCHECKED, SIMULATED] = ['There is no 95% interval', 'Accuracy was not checked', 'Simulated engine'];

const USELESS_DETECTABLE_PCT = 100;

/** The server also warns of these grounds. Its warning then stands as the ground's detail, and not as a second row. */
const WARNED_OF = new Map([[NO_INTERVAL, /noise_band_pct/], [UNCHECKED, /accuracy\.task/], [SIMULATED, /\bsimulated\b.*\breal\b/]]);

/**
 * The tone of what is missing, which may still come while the session runs.
 * @param {Report} report
 * @returns {Tone}
 */
const missing = ({ status }) => (status === 'finished' ? 'idle' : 'wait');

/**
 * @param {Pick<Report, 'gain_pct' | 'gain_ci95_pct'> & Partial<Report>} measured
 * @param {boolean} seeksLoss Where builds are judged, a proved loss is a sound result.
 * @returns {Ground[]}
 */
function intervalGrounds({ gain_pct: percent, gain_ci95_pct: bounds, detectable_pct: detectable }, seeksLoss) {
  if (!bounds) return percent === null ? [] : [['warn', NO_INTERVAL, 'One pair cannot show how much boots vary']];
  if (bounds[0] > 0) return [['good', 'The 95% interval is above zero', interval(bounds)]];
  if (bounds[1] < 0) return [[seeksLoss ? 'good' : 'bad', 'The 95% interval is below zero', interval(bounds)]];
  if (detectable && detectable >= USELESS_DETECTABLE_PCT) return [['warn', 'The 95% interval includes zero', 'The pairs are too few or too far apart for a useful interval']];
  return [['warn', 'The 95% interval includes zero', detectable ? `An effect under ${gain(detectable).slice(1)} could have been missed` : interval(bounds)]];
}

/**
 * @param {Report} report
 * @returns {Ground[]}
 */
function pairGrounds(report) {
  const pairs = candidatePairs(report).length;
  const how = `${report.evidence.spec.watching ? 'Both builds' : 'Baseline and candidate'} ran on the same hardware`;
  /** @type {Ground[]} */
  const rows = [pairs ? [pairs > 1 ? 'good' : 'info', `${count(pairs, 'pair')} of fresh boots`, how] : [missing(report), 'No pair of fresh boots', 'Only such pairs can confirm a change in speed']];
  if (report.verdict_reason === 'unusable_data' && report.stop_detail) rows.push(['bad', 'Some pairs could not be used', sentence(report.stop_detail)]);
  return [...rows, ...intervalGrounds(report, judgesBuilds(report))];
}

/**
 * @param {Report} report
 * @returns {Ground}
 */
function accuracyGround(report) {
  const { candidate, baseline, evidence } = report;
  const { accuracy } = candidate ?? baseline;
  if ((accuracy?.task ?? evidence.spec.accuracy?.name) === 'none') return ['warn', UNCHECKED, 'The spec sets accuracy.task to none'];
  if (!accuracy) return [missing(report), 'No answers were checked', 'Speed counts only after the accuracy check has passed'];
  if (!candidate && accuracy.passed) return ['good', 'The baseline passed the accuracy check', sentence(accuracy.reason)];
  const [tone, claim] = answersTerm(accuracy);
  const details = new Set([accuracy.grounds, accuracy.reason].flatMap((detail) => (detail ? sentence(detail) : [])));
  const isOfSearch = tone === 'good' && !candidatePairs(report).length && !evidence.spec.watching;
  return [tone, claim + (isOfSearch ? ' in the search' : ''), [...details].join('. ')];
}

/**
 * @param {Bisection} bisection
 * @returns {Ground[]}
 */
function bisectionGrounds(bisection) {
  const { builds, skipped = [], first_bad: bad, symptom } = bisection;
  const tried = builds.filter(({ scores, cause }) => scores.length || cause).length;
  /** @type {Ground[]} */
  const rows = [['info', `${tried} of ${count(builds.length, 'build')} tried`, 'A bisection boots only the builds that narrow the range']];
  // Only a slow-down is a matter of speed, and has an interval that bears on it.
  if (!bad || symptom === 'slower') rows.push(...intervalGrounds(bisection, true));
  if (skipped.length) rows.push(['warn', `${count(skipped.length, 'build')} could not be judged`, `The cause may also be in ${skipped.join(', ')}`]);
  return rows;
}

/**
 * @param {Report} report
 * @returns {Ground[]}
 */
function evidenceGrounds(report) {
  const { candidate, baseline, watch, bisection, evidence: { spec: { watching } } } = report;
  if (bisection) return bisectionGrounds(bisection);
  // The first build of a segment is paired with itself, and a broken one has no speed.
  if (watch && watch.gain_pct === null) return candidate?.accuracy ? [accuracyGround(report)] : [];
  if (baseline.outcome === 'failed' || (watching && !watching.against)) return [];
  if (!seeksVerdict(report)) return baseline.accuracy ? [accuracyGround(report)] : [];
  const rows = [...pairGrounds(report), accuracyGround(report)];
  // A build is not a candidate that checks could hold back, and its result tells of any that it fails.
  if (candidate && !watching) rows.push(...checkGrounds(candidate, missing(report)));
  rows.push(...sideEffectGrounds(report));
  const isTold = watching || report.verdict_reason === 'accuracy_not_shown' || ['accuracy_rejected', 'skipped'].includes(candidate?.outcome ?? '');
  if (candidate?.reason && !isTold) rows.push(['bad', outcomeTerm(candidate)[1], sentence(candidate.reason)]);
  return rows;
}

/**
 * @param {Report} report
 * @param {Ground[]} grounds
 */
function withWarnings({ warnings, simulated }, grounds) {
  const rows = [...grounds];
  if (simulated) rows.push(['warn', SIMULATED, 'These numbers say nothing about a real one']);
  const merged = new Set();
  for (const text of warnings) {
    const at = rows.findIndex(([, claim]) => !merged.has(claim) && WARNED_OF.get(claim)?.test(text));
    if (at < 0) rows.push(['warn', '', text]);
    else {
      const [[, claim, detail], warning] = [rows[at], sentence(text).replaceAll('`', '')];
      merged.add(claim);
      rows[at] = ['warn', claim, warning.startsWith(claim) ? detail : warning];
    }
  }
  return rows;
}

/** @param {Report} report */
function buildSentence({ watch, bisection }) {
  if (bisection?.result === 'found') return 'Fresh boots of both builds confirmed the fault.';
  if (bisection?.result === 'spread') return 'The loss is confirmed, but it cannot be put on one build.';
  if (!watch) return 'Nothing was confirmed.';
  if (isStep(watch.result)) return 'Fresh boots of both builds confirmed the change.';
  if (watch.result === 'broken') return 'The build failed, so its speed does not count.';
  if (watch.result === 'first') return 'There is no earlier build to compare this one with.';
  return watch.is_in_doubt ? 'Not fully. The boots showed a change that could not be settled.' : 'No change was confirmed. A small one could have been missed.';
}

/**
 * @param {Report} report
 * @param {number} warnings
 */
function trustSentence(report, warnings) {
  const { verdict, status } = report;
  const isBuilds = judgesBuilds(report);
  if (status !== 'finished' && (isBuilds || !verdict)) return 'Not yet. The session has not finished.';
  if (isBuilds) return buildSentence(report);
  if (verdict === 'validated_win') return warnings ? `Validation confirmed the win, with ${count(warnings, 'warning')}.` : 'Yes. Validation confirmed the win.';
  if (verdict === 'flagged') return report.verdict_reason === 'unusable_data' ? 'No. Validation could not be completed.' : 'Do not use the candidate. It failed validation.';
  if (verdict === 'validated_no_win') return 'Validation did not confirm a win.';
  if (hasFailed(report)) return 'There is no result to trust, because the session failed.';
  return seeksVerdict(report) ? 'Nothing was validated, so any gain on this page is only an estimate.' : 'These are single measurements, so a small difference may be noise.';
}

/** @param {Report} report */
export function trustAnswer(report) {
  const rows = withWarnings(report, evidenceGrounds(report));
  /** @param {Ground} ground A warning has no claim, and is the server's prose. */
  const item = ([tone, claim, detail]) => h('li', {}, icon(tone), h('div', {}, claim ? [h('strong', {}, claim), h('small', {}, detail)] : prose(detail)));
  return [
    h('p', { class: 'sentence' }, trustSentence(report, rows.filter(([tone]) => tone === 'warn' || tone === 'bad').length)),
    rows.length > 0 && h('ul', { class: 'grounds' }, rows.map(item)),
  ];
}
