// Every variant and every job of a report, to search and sort.

/** @import {Column} from './table.js' */
/** @import {Entry, Job, JobLink, Report} from './types.js' */

import { param } from './address.js';
import { searchBox } from './controls.js';
import { h } from './dom.js';
import { NOTHING, capital, duration, estimate, gain, number, plain, share } from './format.js';
import { jobName, lengthOf } from './jobs.js';
import { nodesOf } from './layout.js';
import { metricTitle, readMetric } from './metrics.js';
import { sortableTable } from './table.js';
import { badge, card, changeParts, empty, icon, maybeLink, tag } from './widgets.js';
import { answersTerm, failureName, outcomeTerm, phaseName, tellingJob } from './words.js';

/**
 * @template Row
 * @param {string} title
 * @param {string} hint
 * @param {Parameters<typeof sortableTable<Row>>[1]} content
 * @param {(row: Row) => (string | null | undefined)[]} wordsOf
 */
function searchableCard(title, hint, content, wordsOf) {
  const name = title.toLowerCase();
  const sought = plain(param(name).trim().toLowerCase());
  const rows = sought ? content.rows.filter((row) => plain(wordsOf(row).join(' ').toLowerCase()).includes(sought)) : content.rows;
  return card(title, hint, h('div', { class: 'corner' }, searchBox(name, `Filter ${name}`)),
    rows.length ? sortableTable(name, { ...content, rows }) : empty(`No ${name} to show.`));
}

/** @param {Entry} entry */
const outcomeCell = (entry) => [
  badge(...outcomeTerm(entry)),
  entry.reason && entry.outcome !== 'pending' && h('small', {}, entry.reason),
  entry.failure_class === 'build' && entry.log_lines.length > 0 &&
    h('details', {}, h('summary', {}, 'Compiler output'), h('pre', { tabindex: 0 }, entry.log_lines.join('\n'))),
];

/** @param {Entry} entry */
function accuracyCell({ accuracy }) {
  if (!accuracy) return NOTHING;
  if (accuracy.task === 'none') return 'Not checked';
  const [tone, claim] = answersTerm(accuracy);
  return h('span', { title: `${claim}: ${(accuracy.passed && accuracy.grounds) || accuracy.reason}` }, share(accuracy.score), ' ', icon(tone), h('span', { class: 'unseen' }, claim));
}

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 */
export function variantsCard({ variants, metric, candidate, verdict, gain_pct: validated }, jobLink) {
  /** @param {Entry} entry */
  function nameCell(entry) {
    const [{ name, change, replay, why }, job] = [entry, tellingJob(entry)];
    return [
      maybeLink(job === null ? undefined : jobLink(job), name),
      name === candidate?.name && tag(verdict === 'validated_win' ? 'Winner' : 'Candidate'),
      replay && tag(capital(plain(replay))),
      change !== name && h('small', { class: 'mono' }, changeParts(change)),
      why && h('small', {}, why),
    ];
  }
  /** @param {Entry} entry */
  const estimateCell = ({ name, search_gain_pct: percent }) =>
    [estimate(percent), name === candidate?.name && verdict === 'validated_win' && validated !== null && h('small', {}, `Validated: ${gain(validated)}`)];
  /** @param {Entry} entry What runs now comes first. */
  const rank = (entry) => (entry.outcome === 'running' ? Number.MAX_VALUE : entry.search_gain_pct);
  /** @type {Column<Entry>[]} */
  const columns = [
    { title: 'Variant', look: 'wide', cell: nameCell, sortBy: (entry) => entry.name },
    { title: 'Search estimate', look: 'num', cell: estimateCell, sortBy: rank },
    { title: 'Outcome', look: 'wide', cell: outcomeCell, sortBy: (entry) => entry.outcome },
    { title: 'Accuracy', look: 'num', cell: accuracyCell, sortBy: (entry) => entry.accuracy?.score },
    { title: metricTitle(metric), look: 'num', cell: (entry) => number(readMetric(entry.metrics, metric)), sortBy: (entry) => readMetric(entry.metrics, metric) },
    { title: 'Source', cell: (entry) => plain(entry.source ?? NOTHING), sortBy: (entry) => entry.source },
  ];
  return searchableCard('Variants', 'Every change to the baseline that was considered. The estimates pick the candidate, and only validation confirms a gain.',
    { columns, rows: variants, keyOf: (entry) => entry.name, order: 'Search estimate' },
    (entry) => [entry.name, entry.change, outcomeTerm(entry)[1], entry.outcome, entry.failure_class, entry.reason, entry.source]);
}

/**
 * @param {Report} report
 * @param {JobLink} jobLink
 */
export function jobsCard(report, jobLink) {
  const { evidence, metric } = report;
  /** @param {Job} job */
  const result = (job) => [job.failure_class ? badge('bad', capital(failureName(job.failure_class))) : number(job.score), !job.counted && h('small', {}, 'Not counted')];
  /** @type {Column<Job>[]} */
  const columns = [
    { title: 'Job', look: 'num', cell: (job) => job.number, sortBy: (job) => job.number },
    { title: 'Launch, and why', look: 'wide', cell: (job) => [maybeLink(jobLink(job.number), jobName(report, job)), h('small', {}, job.reason)], sortBy: (job) => jobName(report, job) },
    { title: 'Phase', cell: (job) => phaseName(job.phase), sortBy: (job) => job.phase },
    { title: 'Node', look: 'short', cell: nodesOf, sortBy: (job) => job.node },
    { title: 'Took', look: 'num', cell: (job) => duration(lengthOf(job)), sortBy: lengthOf },
    { title: metricTitle(metric), look: 'num', cell: result, sortBy: (job) => job.score },
  ];
  return searchableCard('Jobs', 'Each boot that has ended, and each check of the installed engine.',
    { columns, rows: evidence.jobs, keyOf: (job) => job.number, order: 'Job' },
    (job) => [jobName(report, job), job.phase, phaseName(job.phase), nodesOf(job), job.reason, job.failure_class, failureName(job.failure_class ?? '')]);
}
