// A new session: the server checks the spec as it is typed, and nothing boots until it is submitted.

/** @import {Check, Session, Visit} from './types.js' */

import { post } from './api.js';
import { launchTokens } from './command.js';
import { h, patch, replace } from './dom.js';
import { count, workloadSummary } from './format.js';
import { maySubmit } from './roles.js';
import { sessionUrl } from './routes.js';
import { specForm } from './spec-form.js';
import { button, card, empty, errorNotice, facts, field, notice, pageHead, setTitle, stat, warningList } from './widgets.js';

const TYPING_PAUSE_MS = 300;
const FEWEST_USEFUL_BOOTS = 8;

/** @param {Check} check */
function checked({ name, engine, workload, baseline, variants, forecast, warnings }) {
  return [
    warningList(warnings),
    facts([['Name', name], ['Engine', engine], ['GPUs', baseline.gpus ?? 'All of a node’s'], ['Workload', workloadSummary(workload)], ...launchTokens(baseline)]),
    h('h3', {}, `The budget buys about ${count(forecast.boots, 'boot')}`),
    h('div', { class: 'stats' }, stat('Search', forecast.search_boots), stat('Validation', forecast.validation_boots), stat('Sweep', forecast.sweep_boots)),
    h('small', {}, `If a boot takes ${forecast.assumed.boot} and a round ${forecast.assumed.round}.`),
    forecast.boots < FEWEST_USEFUL_BOOTS && notice('warn', 'So few boots can rarely prove anything.'),
    h('h3', {}, `${count(variants.length, 'change')} to try`),
    h('ul', { class: 'ideas', tabindex: 0 }, variants.map((variant) => h('li', {}, h('code', {}, variant.change || variant.name), variant.cause && h('small', {}, variant.cause)))),
  ];
}

/** `crypto.randomUUID` needs TLS, which a server may not have. */
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join('-');

/** @param {Visit} visit */
export function newSessionPage({ main, caller, signal }) {
  setTitle('New session');
  if (!maySubmit(caller) || caller.embedded) {
    const why = caller.embedded ? 'This server runs one session, and ends with it.' : `It needs the submit role, and your token’s is ${caller.role}.`;
    return replace(main, pageHead('New session'), h('div', { class: 'card' }, empty('You cannot start a session here.', why)));
  }
  const [form, yaml] = [specForm(), h('textarea', { class: 'mono', rows: 20, spellcheck: 'false' })];
  const yamlField = h('div', { hidden: true }, field('Spec', yaml, 'YAML or JSON, with any key of a spec. One that uploads files needs warmlap submit.'));
  const [preview, feedback] = [h('div', { class: 'stack' }), h('div')];
  const start = h('button', { class: 'primary', disabled: true }, 'Start session');
  const specText = () => (yamlField.hidden ? form.text() : yaml.value);
  // The key changes with the spec, so trying again after a lost reply cannot start a second session.
  let [checking, key, copied] = [new AbortController(), randomKey(), ''];

  /** @param {AbortSignal} isCurrent */
  async function check(isCurrent) {
    if (isCurrent.aborted) return;
    try {
      const body = specText();
      if (!body.trim()) return patch(preview, empty('Paste a command to see how it is read.'));
      patch(preview, checked(await post('/checks', { body, signal: isCurrent })));
      start.disabled = false;
    } catch (error) {
      if (!isCurrent.aborted) patch(preview, errorNotice(error));
    }
  }

  function oninput() {
    checking.abort();
    [checking, key, start.disabled] = [new AbortController(), randomKey(), true];
    replace(feedback);
    setTimeout(check, TYPING_PAUSE_MS, AbortSignal.any([signal, checking.signal]));
  }

  const toggle = button('Edit as YAML', () => {
    // Edits by hand last until the form itself changes.
    if (yamlField.hidden && form.text() !== copied) yaml.value = copied = form.text();
    [form.node.hidden, yamlField.hidden] = [yamlField.hidden, form.node.hidden];
    toggle.textContent = yamlField.hidden ? 'Edit as YAML' : 'Use the form';
    oninput();
  });

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    start.disabled = true;
    try {
      /** @type {Session} */
      const session = await post('/sessions', { body: specText(), headers: { 'Idempotency-Key': key } });
      if (!signal.aborted) location.hash = sessionUrl(session.id);
    } catch (error) {
      replace(feedback, errorNotice(error));
      start.disabled = false;
    }
  }

  replace(main, pageHead('New session'), h('div', { class: 'columns top' },
    h('form', { class: 'card', oninput, onsubmit }, form.node, yamlField, feedback, h('div', { class: 'row' }, start, toggle)),
    card('What would boot', 'As the server reads it. Nothing runs until you start.', preview)));
  check(signal);
}
