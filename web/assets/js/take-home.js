// The ways to take a result home: the patches to the launch file and to the engine, and every report and export as a file.

/** @import {Entry, Report, Session} from './types.js' */

import { request } from './api.js';
import { patchName } from './command.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { judgesBuilds } from './jobs.js';
import { button, card, field, notice, prose, select } from './widgets.js';

/** @type {[query: string, text: string][]} */
const FILES = [
  ['export?format=patch', 'The winner as a patch'],
  ['export?format=sh', 'The winner as a shell script'],
  ['export?format=docker', 'The winner as a docker run line'],
  ['export?format=compose', 'The winner as a Compose file'],
  ['export?format=kubernetes', 'The winner as a Kubernetes manifest'],
  ['export?format=spec', 'A spec that repeats the validation'],
  ['report?format=html', 'The report as a web page'],
  ['report?format=markdown', 'The report as Markdown'],
  ['report?format=text', 'The report as text'],
  ['report?format=json', 'The report as JSON'],
  ['report?format=csv', 'The report as CSV'],
  ['report?format=junit', 'The report as JUnit'],
];

const IMAGE_FORMATS = ['docker', 'compose', 'kubernetes'].map((format) => `export?format=${format}`);

/**
 * @param {string} path
 * @param {string} [usualName] For a file that the server does not name.
 */
export const save = (path, usualName = 'report.json') => request(path, {}, async (response) => {
  const name = /filename=(.*)/.exec(response.headers.get('Content-Disposition') ?? '')?.[1] ?? usualName;
  const href = URL.createObjectURL(await response.blob());
  h('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});

/** @param {Entry} entry */
export const sourcePatches = ({ exact }) => exact?.build?.patches ?? [];

/**
 * No image holds what a node has to make. A build that only names a package for patches makes nothing.
 * @param {Entry} entry
 */
function needsBuilding({ exact }) {
  const parts = exact?.deployment ? [exact.deployment.front, ...exact.deployment.behind] : [];
  return [exact, ...parts.map(({ launch }) => launch)].some((launch) => launch?.build?.argv.length || launch?.build?.source || launch?.build?.patches.length);
}

/** @param {Report} report */
const filesOf = (report) => FILES.filter(([query]) => {
  if (query.startsWith('report')) return true;
  if (judgesBuilds(report)) return false;
  if (query === 'export?format=patch') return report.patch || sourcePatches(report.best).length > 0;
  return !IMAGE_FORMATS.includes(query) || !needsBuilding(report.best);
});

/**
 * @param {Session} session
 * @param {Report} report
 */
export const downloadButton = ({ id }, report) => button('Download…', () => {
  const offered = filesOf(report);
  const format = select({ name: 'format' }, offered, offered[0][0]);
  const image = h('input', { name: 'image', autocomplete: 'off', placeholder: 'The session’s image' });
  const takesImage = offered.some(([query]) => IMAGE_FORMATS.includes(query));
  ask({ title: 'Download', action: 'Download' }, [field('Format', format), takesImage && field('Image', image, 'Docker, Compose and Kubernetes need an image. Name one if the session ran without a container.')], () => {
    const isWanted = image.value.trim() && format.value.startsWith('export');
    return save(`/sessions/${id}/${format.value}${isWanted ? `&image=${encodeURIComponent(image.value.trim())}` : ''}`);
  });
});

/** @param {string} row */
function diffRow(row) {
  const [tag, sign] = { '+': ['ins', '+'], '-': ['del', '−'] }[row[0]] ?? ['div', row[0] === '@' ? '⋮' : ' '];
  return h(/** @type {'div'} */ (tag), {}, h('span', { class: 'sign' }, sign), h('span', {}, row[0] === '@' ? '' : row.replace(/^[-+ ]/, '')));
}

/**
 * Each file's name, and then its hunks.
 * @param {string} text A unified diff, which may follow a commit's message.
 */
function diffView(text) {
  const rows = text.split(/\r?\n/);
  /** @param {number} at */
  const startsFile = (at) => ['--- ', '+++ ', '@@'].every((start, after) => rows[at + after]?.startsWith(start));
  const first = rows.findIndex((row, at) => row.startsWith('diff ') || startsFile(at));
  return h('div', { class: 'diff patch', tabindex: 0 }, rows.map((row, at) => {
    if (!row || at < first || startsFile(at - 1) || startsFile(at - 2) || /^(diff|index) /.test(row)) return null;
    if (!startsFile(at)) return diffRow(row);
    const [before, after] = [row, rows[at + 1]].map((head) => head.slice('+++ '.length).split('\t')[0].replace(/^[ab]\//, ''));
    return h('div', {}, h('span', { class: 'sign' }), h('strong', {}, after === '/dev/null' ? before : after));
  }));
}

/** @param {{diff: string}} patch The files that it edits may be others than the launch file. */
export const editedFiles = ({ diff }) => [...diff.matchAll(/^\+\+\+ b\/(.*)$/gm)].map(([, name]) => name.trimEnd()).join(' and ');

/** @param {Report} report */
export function patchCard({ patch }) {
  if (!patch?.diff && !patch?.refusal) return null;
  return card('Patch', `The change to ${editedFiles(patch) || patch.file} that starts the winner.`,
    patch.diff && diffView(patch.diff),
    patch.notes.map((note) => notice('info', note)),
    patch.refusal && notice('warn', prose(patch.refusal)));
}

/** @param {Report} report */
export function sourcePatchCard({ best }) {
  const patches = sourcePatches(best);
  return patches.length > 0 && card('Source patches', 'What the winner changes in the engine itself.',
    patches.map((patch) => [h('h3', {}, patchName(patch)), diffView(patch.text)]));
}
