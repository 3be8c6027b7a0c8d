// A deployment as a picture: its nodes, the processes on each, and the way of a request.

/** @import {Entry, Launch, Process, ProcessId, Report} from './types.js' */

import { h } from './dom.js';
import { count } from './format.js';
import { card } from './widgets.js';

/** The front has its own, and the other parts take these in turn. None of them means good or bad. */
const LOOKS = ['timed', 'eval', 'warmup'];

/**
 * @param {ProcessId} process
 * @param {Process[]} all
 */
export function processName({ part, replica, rank }, all) {
  const own = all.filter((other) => other.part === part);
  return [part, own.some((other) => other.replica > 0) && replica, own.some((other) => other.rank > 0) && `rank ${rank}`].filter((word) => word !== false).join(' ');
}

/**
 * Those of a job, the one that ran its load first.
 * @param {{node: string | null, nodes?: string[], processes?: Process[]}} job
 */
export const nodesOf = ({ node, nodes = [], processes = [] }) => [...new Set([node, ...nodes, ...processes.map((process) => process.node)])].filter(Boolean).join(', ');

/**
 * @param {Launch} launch
 * @param {Process[]} processes
 * @param {{culprit?: ProcessId | null, onChoose?: (number: number) => void}} [more] Each process is a button if one can be chosen.
 */
export function layoutPicture({ parts = {} }, processes, { culprit, onChoose } = {}) {
  const front = Object.keys(parts).find((name) => parts[name].front);
  const behind = Object.keys(parts).filter((name) => name !== front);
  /** @param {Process} process */
  function box(process) {
    const { part, replica, rank, gpus } = process;
    const hasFailed = culprit?.part === part && culprit.replica === replica && culprit.rank === rank;
    const look = hasFailed ? 'failed' : part === front && behind.length ? 'baseline' : LOOKS[Math.max(0, behind.indexOf(part)) % LOOKS.length];
    const words = [h('strong', {}, processName(process, processes)), h('small', {}, [gpus && count(gpus, 'GPU'), hasFailed && 'failed first'].filter(Boolean).join(', '))];
    const slots = h('span', { class: 'slots', 'aria-hidden': 'true' }, Array.from({ length: Math.min(gpus ?? 0, 16) }, () => h('i', {})));
    return onChoose
      ? h('button', { type: 'button', class: `process ${look}`, title: 'Show its log', onclick: () => onChoose(processes.indexOf(process)) }, words, slots)
      : h('div', { class: `process ${look}` }, words, slots);
  }
  const nodes = [...Map.groupBy(processes, (process) => process.place)].sort(([a], [b]) => a - b);
  const way = front && behind.length ? [front, parts[front].calls.join(' and ')] : ['each replica'];
  return h('div', { class: 'stack' },
    h('div', { class: 'nodes' }, nodes.map(([place, own]) => h('div', { class: 'node' }, h('small', {}, own[0].node ?? `Node ${place}`), h('div', {}, own.map(box))))),
    h('small', {}, ['Requests', ...way].filter(Boolean).join(' → ')));
}

/**
 * For a report in which the baseline or the candidate has several processes.
 * @param {Report} report
 */
export function layoutCard({ baseline, candidate, verdict, evidence }) {
  /** @param {Entry | null} entry */
  const processesOf = (entry) => evidence.jobs.find((job) => job.number === entry?.job)?.processes ?? [];
  /** @param {Entry | null} entry */
  const shape = (entry) => JSON.stringify(processesOf(entry).map(({ part, replica, place, gpus }) => [part, replica, place, gpus]));
  const isChanged = candidate && shape(candidate) !== shape(baseline);
  /** @type {[string | false, Entry][]} */
  const arms = isChanged ? [['Baseline', baseline], [verdict === 'validated_win' ? 'Winner' : 'Candidate', candidate]] : [[false, baseline]];
  return arms.some(([, entry]) => processesOf(entry).length) && card('Layout', 'Each process, on the node where it was measured. Each square is a GPU.',
    arms.map(([title, entry]) => [
      title && h('h3', {}, title),
      processesOf(entry).length ? layoutPicture(entry, processesOf(entry), { culprit: entry.culprit?.process }) : h('p', { class: 'muted' }, 'One engine on one node.'),
    ]));
}
