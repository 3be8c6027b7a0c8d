// A launch as text, and the difference between two.

/** @import {Launch, Part, SourcePatch} from './types.js' */
/** @typedef {{sign: ' ' | '+' | '−', text: string}} DiffLine */

import { h } from './dom.js';
import { count } from './format.js';

/**
 * For reading only. What is copied is the server's own `command`.
 * @param {string} token
 */
export const quote = (token) => (/^[\w@%+=:,./{}-]+$/.test(token) ? token : `'${token.replaceAll("'", "'\\''")}'`);

/** @param {SourcePatch} patch */
export const patchName = ({ path }) => path?.split('/').at(-1) ?? 'patch.diff';

/**
 * The pieces that change as one: a variable, the program, a flag with its values, a line of a file.
 * @param {Launch & Partial<Part>} launch
 */
function pieces(launch) {
  const { folder, image, mounts = [], instances, replicas, nodes, gpus, written_files: files = {}, exact } = launch;
  // Each build has a folder of its own, which would pass for a change. Its placeholder does not.
  const { argv, env } = exact?.build && !exact.deployment ? exact : launch;
  /** @type {string[]} */
  const words = [];
  for (const token of argv) {
    if (!words.length || /^--?[a-z]/i.test(token)) words.push(quote(token));
    else words[words.length - 1] += ` ${quote(token)}`;
  }
  return [
    ...(folder ? [`# in: ${folder}`] : []),
    ...(image ? [`# image: ${image}`] : []),
    ...(exact?.build?.name ? [`# build: ${exact.build.name}`] : []),
    ...(exact?.build?.patches ?? []).map((patch) => `# patch: ${patchName(patch)}`),
    ...mounts.map((mount) => `# mount: ${mount}`),
    ...(instances && instances > 1 ? [`# instances: ${instances}`] : []),
    ...Object.entries({ replicas, nodes, GPUs: gpus }).filter(([what, number]) => (number ?? 0) > (what === 'GPUs' ? 0 : 1)).map(([what, number]) => `# ${what}: ${number}`),
    ...Object.entries(files).flatMap(([name, text]) => text.trimEnd().split('\n').map((row) => `# ${name}: ${row}`)),
    ...Object.entries(env).map(([name, value]) => `${name}=${quote(value)}`),
    ...words,
  ];
}

/**
 * By the longest common subsequence of their pieces.
 * @param {Launch} from
 * @param {Launch} to
 */
function diffLaunches(from, to) {
  const [old, fresh] = [pieces(from), pieces(to)];
  const common = Array.from({ length: old.length + 1 }, () => new Uint32Array(fresh.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = fresh.length - 1; j >= 0; j--) {
      common[i][j] = old[i] === fresh[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  /** @type {DiffLine[]} */
  const lines = [];
  for (let [i, j] = [0, 0]; i < old.length || j < fresh.length;) {
    if (old[i] === fresh[j]) {
      lines.push({ sign: ' ', text: old[i++] });
      j++;
    } else if (j === fresh.length || (i < old.length && common[i + 1][j] >= common[i][j + 1])) lines.push({ sign: '−', text: old[i++] });
    else lines.push({ sign: '+', text: fresh[j++] });
  }
  return lines;
}

/**
 * Moves a flag's new value to just below its old one, if only changes lie between them.
 * @param {DiffLine[]} lines
 */
function pairUp(lines) {
  /** @param {DiffLine} line */
  const key = ({ text }) => text.split(/[ =]/)[0];
  /** @type {DiffLine[]} */
  const paired = [];
  for (const line of lines) {
    const before = paired.findLastIndex((other) => other.sign === ' ' || key(other) === key(line));
    const isReplacement = line.sign === '+' && before >= 0 && paired[before].sign !== ' ';
    paired.splice(isReplacement ? before + 1 : paired.length, 0, line);
  }
  return paired;
}

/**
 * Each part against that of its name, or else a worker against the plain command that it was made from.
 * @param {Launch} from
 * @param {Launch} to
 */
export function commandDiff(from, to) {
  if (!to.parts) return launchDiff(from, to);
  const nothing = { argv: [], env: {}, command: '' };
  return Object.entries(to.parts).map(([name, part]) => [
    h('h3', {}, name),
    launchDiff(from.parts?.[name] ?? (part.argv[0] === from.argv[0] ? from : nothing), part),
  ]);
}

/**
 * Unchanged pieces run together, so that the changes stand out even in a command of forty flags.
 * @param {Launch} from
 * @param {Launch} to
 */
function launchDiff(from, to) {
  /** @type {{sign: string, texts: string[]}[]} */
  const lines = [];
  for (const { sign, text } of pairUp(diffLaunches(from, to))) {
    const last = lines.at(-1);
    if (sign === ' ' && last?.sign === ' ' && !last.texts[0].startsWith('#')) last.texts.push(text);
    else lines.push({ sign, texts: [text] });
  }
  return h('div', { class: 'diff' }, lines.map(({ sign, texts }) => h(sign === '+' ? 'ins' : sign === '−' ? 'del' : 'div', {},
    h('span', { class: 'sign' }, sign),
    h('span', {}, texts.map((text, at) => [at > 0 && ' ', h('span', { class: 'part' }, text)])))));
}

/** @param {Part} part */
const partShape = ({ engine, replicas, nodes, gpus, image, front }) => [
  engine, count(replicas, 'replica'), nodes > 1 && `${nodes} nodes each`, gpus && `${count(gpus, 'GPU')} each`, image, front && 'takes the requests',
].filter(Boolean).join(' · ');

/** @param {string[]} tokens */
const boxes = (tokens) => tokens.length > 0 && h('ol', { class: 'tokens' }, tokens.map((token) => h('li', {}, token)));

/** @param {Record<string, string>} variables */
export const variableTokens = (variables) => boxes(Object.entries(variables).map(([name, value]) => `${name}=${value}`));

/**
 * Each argument in a box of its own, exactly as the engine gets it.
 * @param {Launch} launch
 * @returns {[string, import('./dom.js').Child][]}
 */
export function launchTokens({ argv, env, folder, inherited = {}, image, mounts = [], instances, parts, written_files: files = {} }) {
  if (parts) return Object.entries(parts).map(([name, part]) => [name, [h('small', {}, partShape(part)), variableTokens(part.env), boxes(part.argv)]]);
  /** @type {[string, import('./dom.js').Child][]} */
  const rows = [
    ['Arguments', boxes(argv)],
    ['Environment', variableTokens(env) || 'Nothing is set'],
    ['Inherited', variableTokens(inherited)],
    ['Folder', folder],
    ['Image', image],
    ['Mounts', boxes(mounts)],
    ['Instances', instances],
  ];
  for (const [name, text] of Object.entries(files)) rows.push([name, h('pre', { tabindex: 0 }, text)]);
  return rows;
}
