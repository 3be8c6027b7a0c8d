// What a job's per-request and per-answer records show: latencies, and answers that changed.

/** @import {JobDetail, JobRecord} from './types.js' */
/** @typedef {{job: JobDetail, records: JobRecord[], baselineRecords: JobRecord[]}} Results */

import { param } from './address.js';
import { ifMissing, request } from './api.js';
import { drawHistogram } from './chart-histogram.js';
import { chart } from './chart.js';
import { choice } from './controls.js';
import { h } from './dom.js';
import { NOTHING, count, plain, share } from './format.js';
import { sortableTable } from './table.js';
import { badge, card, empty } from './widgets.js';
import { answersTerm } from './words.js';

const LATENCIES = /** @type {const} */ ([['ttft_ms', 'TTFT'], ['tpot_ms', 'TPOT'], ['e2el_ms', 'E2EL']]);

/**
 * @param {string} path The job's, in the API.
 * @param {AbortSignal} signal
 * @returns {Promise<JobRecord[]>}
 */
export async function fetchRecords(path, signal) {
  const text = await request(`${path}/records`, { signal }, (response) => response.text()).catch(ifMissing(''));
  // What follows the last line break is nothing, or a line that has only partly arrived.
  return text.split('\n').slice(0, -1).flatMap((row) => {
    try {
      return JSON.parse(row);
    } catch {
      return [];
    }
  });
}

/**
 * A record does not name its round, but each round numbers its requests from zero.
 * @param {JobRecord[]} records
 */
function timedRounds(records) {
  /** @type {JobRecord[][]} */
  const rounds = [];
  let previous = Infinity;
  for (const record of records.filter(({ stage }) => stage === 'timed')) {
    if ((record.index ?? 0) <= previous) rounds.push([]);
    rounds[rounds.length - 1].push(record);
    previous = record.index ?? 0;
  }
  return rounds;
}

/** @param {Results} results */
export function latencyCard({ job, records, baselineRecords }) {
  const rounds = timedRounds(records);
  if (!rounds.length) return null;
  // The rounds of a sweep, or of a search for a rate, had other loads than the baseline's.
  const baseline = job.phase === 'sweep' || job.ended?.rate_steps.length ? [] : (timedRounds(baselineRecords).at(-1) ?? []);
  const last = rounds.length - 1;
  /** @type {[string, string][]} */
  const options = rounds.map((round, at) => [at === last ? '' : String(at + 1), `Round ${at + 1}, ${count(round.length, 'request')}`]);
  const shown = rounds[Number(param('round')) - 1] ?? rounds[last];
  const charts = LATENCIES.map(([key, title]) => {
    const [own, others] = [shown, baseline].map((round) => round.flatMap((record) => record[key] ?? []));
    return chart(`Distribution of ${title}`, (width) => drawHistogram({ title, own, baseline: others }, width));
  });
  return card('Latency', 'TTFT, TPOT and end-to-end latency (E2EL) of each request in the timed round.',
    last > 0 && h('div', { class: 'corner' }, choice('round', 'Round', options)), h('div', { class: 'thirds' }, charts));
}

/**
 * Parity probes whose text changed, and questions that were marked otherwise than the baseline's.
 * @param {Results} results
 */
function changedAnswers({ job: { accuracy }, records, baselineRecords }) {
  /** @param {string} text */
  const quoted = (text) => h('pre', { class: 'answer', tabindex: 0 }, text);
  /** @param {JobRecord} answer */
  const graded = ({ mark = '', extracted, reply }) => {
    const look = mark === 'right' ? 'good' : 'bad';
    // A view token is sent no text of private questions.
    if (reply === undefined) return [badge(look, plain(mark))];
    return [badge(look, `${plain(mark)}: ${extracted ?? NOTHING}`), h('details', {}, h('summary', {}, 'Reply'), quoted(reply))];
  };
  /** @param {JobRecord} answer */
  const question = ({ stage, id, expected }) => `${stage} ${id}${expected === undefined ? '' : `, expecting ${expected}`}`;
  const before = new Map(baselineRecords.filter(({ mark }) => mark).map((answer) => [answer.id, answer]));
  const probes = (accuracy?.parity.changed ?? []).map(({ prompt, baseline, reply }) => () => [quoted(prompt), quoted(baseline), quoted(reply)]);
  const questions = records.flatMap((answer) => {
    const old = answer.mark ? before.get(answer.id) : undefined;
    return old && old.mark !== answer.mark ? () => [question(answer), graded(old), graded(answer)] : [];
  });
  return [...probes, ...questions];
}

/** @param {Results} results */
export function answersCard(results) {
  const { accuracy, number, baseline_job: baseline } = results.job;
  if (!accuracy) return null;
  if (accuracy.task === 'none') return card('Answers', null, empty('Accuracy was not checked.'));
  const changed = changedAnswers(results);
  /** @type {import('./table.js').Column<(typeof changed)[number]>[]} */
  const columns = ['Prompt', 'Baseline', 'This boot'].map((title, at) => ({ title, look: 'wide', cell: (cells) => cells()[at] }));
  return card('Answers', null,
    h('div', { class: 'row' }, accuracy.passed ? badge('good', 'Accuracy check passed') : badge('bad', 'Accuracy check failed'), accuracy.reason),
    accuracy.passed && accuracy.finding && h('div', { class: 'row' }, badge(...answersTerm(accuracy)), accuracy.grounds),
    accuracy.scores.map(({ name, score, ci95, questions }) =>
      h('p', { class: 'muted' }, `${name}: ${share(score)}`, questions !== null && ` of ${count(questions, 'question')}`, ci95 && `, 95% interval ${share(ci95[0])} to ${share(ci95[1])}`)),
    changed.length ? sortableTable('answers', { columns, rows: changed }) : number !== baseline && h('p', { class: 'muted' }, 'Every answer matches the baseline’s.'));
}
