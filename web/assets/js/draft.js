// The spec that is being written, as a form or as YAML. Going from one to the other loses nothing.

/**
 * @typedef {object} Draft
 * @property {Record<string, string>} values The form's fields, by their paths in a spec.
 * @property {string} rest The keys that the form has no fields for, as they were written.
 * @property {string | null} yaml All of it, while it is edited as YAML.
 * @property {boolean} [hasFile] Whether the form shows a launch file's fields.
 * @property {string} key It changes with the spec, so trying again after a lost reply cannot start a second session.
 */

import { FIELDS } from './spec-fields.js';
import { keep, randomKey, recall } from './tab.js';

/** @returns {Draft} */
export const loadDraft = () => recall('draft') ?? { values: {}, rest: '', yaml: null, key: randomKey() };

/** @param {Draft} draft */
export const saveDraft = (draft) => keep('draft', draft);

export const dropDraft = () => keep('draft');

/**
 * Each top-level key's line. JSON is YAML too, and needs no second set of quoting rules.
 * @param {Draft['values']} values
 */
export function formLines(values) {
  /** @type {Record<string, any>} */
  const spec = {};
  for (const { path, write } of FIELDS.filter((field) => values[field.path]?.trim())) {
    const steps = path.split('.');
    const section = steps.slice(0, -1).reduce((outer, step) => (outer[step] ??= {}), spec);
    section[steps[steps.length - 1]] = write(values[path]);
  }
  return Object.entries(spec).map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`);
}

/** @param {Draft} draft */
export const specText = ({ values, rest, yaml }) => yaml ?? formLines(values).join('') + rest;

/**
 * The fields that a key's line stands for, if they would write that very line again.
 * @param {string} block
 */
function fieldsOf(block) {
  const [, key, text] = /^(\w+): (.*)\n*$/.exec(block) ?? [];
  try {
    const spec = { [key]: JSON.parse(text) };
    /** @type {Draft['values']} */
    const values = {};
    for (const { path, read } of FIELDS) {
      const value = path.split('.').reduce((outer, step) => outer?.[step], spec);
      if (value !== undefined) values[path] = read(value);
    }
    return formLines(values).join('') === `${key}: ${JSON.stringify(spec[key])}\n` && text === JSON.stringify(spec[key]) ? values : undefined;
  } catch {
    return undefined;
  }
}

/**
 * The form takes the keys that it can hold exactly, and the others stay as they were written.
 * @param {string} yaml
 * @returns {Pick<Draft, 'values' | 'rest' | 'hasFile'>}
 */
export function toForm(yaml) {
  const [values, rest] = [{}, /** @type {string[]} */ ([])];
  for (const block of yaml.split(/^(?=[\w#])/m)) {
    const fields = fieldsOf(block);
    if (fields && Object.keys(fields).every((path) => !(path in values))) Object.assign(values, fields);
    else rest.push(block);
  }
  return { values, rest: rest.join(''), hasFile: 'from.text' in values };
}

/**
 * Whether the section that a field belongs to is written out among the other keys.
 * @param {Draft} draft
 * @param {string} path
 */
export const isInRest = ({ rest }, path) => rest.split('\n').some((line) => line.startsWith(`${path.split('.')[0]}:`));

const LARGEST_FILE_BYTES = 256 * 1024;

/**
 * The form's values for a launch file and its `.env`. Their bytes are kept, since a patch must match them.
 * @param {File[]} files
 * @returns {Promise<Draft['values']>}
 */
export async function valuesOf(files) {
  if (files.filter(({ name }) => name !== '.env').length > 1) throw new Error('that is more than one launch file; drop one launch file, and its `.env` if it has one');
  /** @type {Draft['values']} */
  const values = {};
  for (const file of files) {
    if (file.size > LARGEST_FILE_BYTES) throw new Error(`${file.name} is over the limit of 256 KiB; drop only the file that starts the engine`);
    const text = await file.arrayBuffer().then((bytes) => new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes))
      .catch(() => Promise.reject(new Error(`${file.name} is not text; save it as UTF-8`)));
    Object.assign(values, file.name === '.env' ? { 'from.beside': text } : { 'from.text': text, 'from.name': file.name });
  }
  return values;
}
