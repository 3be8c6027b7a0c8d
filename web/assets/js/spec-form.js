// A draft as a form or as YAML, with the server's objection at the field that it is about.

/** @import {ApiError} from './api.js' */
/** @import {Draft} from './draft.js' */
/** @import {Field} from './spec-fields.js' */
/** @typedef {{name: string, label: string, message: string, line?: number}} Fault `line` counts within that control. */
/** @typedef {Omit<Field, 'read' | 'write'>} Control */

import { h } from './dom.js';
import { formLines, isInRest } from './draft.js';
import { FIELDS } from './spec-fields.js';
import { button, field, prose, select } from './widgets.js';

/** @type {Control} */
const REST = { path: 'rest', label: 'Other keys', rows: 3, placeholder: 'accuracy: {task: gsm8k}', hint: 'YAML, for any key of a spec that has no field here.' };
/** @type {Control} */
const YAML = { path: 'yaml', label: 'Spec', rows: 20, hint: 'YAML or JSON, with any key of a spec. If the spec uploads files, send it with warmlap submit.' };

/**
 * @param {Draft} draft
 * @param {ApiError} error
 * @returns {Fault | undefined} Absent if it is about no control.
 */
export function locate(draft, { field: path = '', line, bare }) {
  const keyed = path ? `${path}: ${bare}` : bare;
  /** @type {(control: Control, message: string, at?: number) => Fault} */
  const fault = ({ path: name, label }, message, at) => ({ name, label, message: at ? `line ${at}: ${message}` : message, line: at });
  if (draft.yaml !== null) return fault(YAML, keyed, line);
  const written = formLines(draft.values).length;
  if (line && line > written) return fault(REST, keyed, line - written);
  const within = FIELDS.filter((other) => `${other.path}.`.startsWith(`${path}.`) || path.startsWith(`${other.path}.`));
  const about = within.find((other) => draft.values[other.path]?.trim()) ?? within[0];
  if (about?.path !== 'variants') return about && fault(about, bare);
  const filled = (draft.values.variants ?? '').split('\n').flatMap((row, at) => (row.trim() ? at + 1 : []));
  return fault(about, bare, filled[Number(path.split('.')[1])]);
}

/**
 * @param {Control} about
 * @param {string} value
 * @param {Fault | undefined} fault
 * @param {boolean} [isElsewhere]
 */
function control({ path, label, placeholder, hint, rows, options }, value, fault, isElsewhere) {
  const isWrong = fault?.name === path;
  const attributes = {
    name: path, autocomplete: 'off', disabled: isElsewhere, placeholder: isElsewhere ? `Under ${REST.label}` : placeholder,
    'aria-invalid': isWrong && 'true', 'aria-describedby': isWrong && 'fault',
  };
  /** @type {HTMLElement} */
  let input = h('input', { ...attributes, value });
  if (rows) input = h('textarea', { ...attributes, rows, class: 'mono', spellcheck: 'false', autocapitalize: 'off' });
  if (options) input = select({ ...attributes, placeholder: null, 'aria-label': label }, options.some(([known]) => known === value) ? options : [...options, [value, value]], value);
  Object.assign(input, { value });
  return field(label, input, isWrong ? h('span', { id: 'fault', class: 'wrong' }, prose(fault.message)) : hint);
}

/**
 * @param {Draft} draft
 * @param {Fault | undefined} fault
 * @param {() => void} useFile
 */
export function specEditor(draft, fault, useFile) {
  if (draft.yaml !== null) return h('div', { class: 'as-yaml' }, control(YAML, draft.yaml, fault));
  /** @param {Field} about */
  function shown(about) {
    const value = draft.values[about.path] ?? '';
    return control(about, value, fault, !value && isInRest(draft, about.path));
  }
  const [ofFile, others] = [true, undefined].map((wanted) => FIELDS.filter(({ isOfAFile }) => isOfAFile === wanted));
  const [[command, ...long], [text, dotenv]] = [others, ofFile].map((fields) => fields.filter(({ rows }) => rows).map(shown));
  const [short, names] = [others, ofFile].map((fields) => h('div', { class: 'fields' }, fields.filter(({ rows }) => !rows).map(shown)));
  const picker = h('input', { type: 'file', multiple: true, name: 'picked' });
  return h('div', { class: 'stack' },
    (!draft.hasFile || draft.values.command) && command,
    draft.hasFile && [text, names, dotenv],
    h('div', { class: 'row', key: 'file' }, field('Or drop the file that you deploy', picker), !draft.hasFile && button('Paste a file', useFile)),
    short, long, control(REST, draft.rest, fault));
}

/** @param {Fault} fault */
export function goTo({ name, line }) {
  const wrong = /** @type {HTMLTextAreaElement} */ (document.querySelector(`form [name="${name}"]`));
  wrong.focus();
  if (!line) return;
  const [before, through] = [line - 1, line].map((lines) => wrong.value.split('\n').slice(0, lines).join('\n').length);
  wrong.setSelectionRange(line > 1 ? before + 1 : 0, through);
}
