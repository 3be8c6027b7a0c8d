// A new session: the server checks the spec as it is typed, and nothing boots until it is submitted.

/** @import {Draft} from './draft.js' */
/** @import {Fault} from './spec-form.js' */
/** @import {Check, Session, Visit} from './types.js' */
/** @typedef {{text: string, check?: Check, refusal?: ApiError, fault?: Fault}} Answer What the server made of a text. */

import { ApiError, isPassing, post } from './api.js';
import { clearFailure, showFailure } from './banners.js';
import { launchTokens } from './command.js';
import { h } from './dom.js';
import { dropDraft, loadDraft, saveDraft, specText, toForm, valuesOf } from './draft.js';
import { count, sentence } from './format.js';
import { poll, rest } from './live.js';
import { screen } from './page.js';
import { maySubmit } from './roles.js';
import { sessionUrl } from './routes.js';
import { goTo, locate, specEditor } from './spec-form.js';
import { workloadSummary } from './summaries.js';
import { randomKey } from './tab.js';
import { button, card, empty, errorNotice, facts, notice, pageHead, setTitle, stat, warningList } from './widgets.js';

const TYPING_PAUSE_SECONDS = 0.3;
const FEWEST_USEFUL_BOOTS = 8;

/** @param {Check} check */
function checked({ name, engine, workload, goal, baseline, variants, forecast, warnings }) {
  const { assumed, rounds_per_boot: rounds, capacity_boots: sizing } = forecast;
  return [
    warningList(warnings),
    facts([['Name', name], ['Engine', engine], ['GPUs', baseline.gpus ?? 'All GPUs of one node'], ['Workload', workloadSummary(workload)], ['Goal', goal && sentence(goal)], ...launchTokens(baseline)]),
    h('h3', {}, `The budget allows about ${count(forecast.boots, 'boot')}`),
    h('div', { class: 'stats' }, stat('Search', forecast.search_boots), stat('Validation', forecast.validation_boots), stat('Sweep', forecast.sweep_boots),
      sizing > 0 && stat('Capacity', sizing)),
    h('small', {}, `This assumes that a boot takes ${assumed.boot} and a round ${assumed.round}${rounds ? `, with ${count(rounds, 'round')} on each boot` : ''}.`),
    forecast.boots < FEWEST_USEFUL_BOOTS && notice('warn', 'So few boots can rarely confirm a gain. Raise the time budget or the boot limit.'),
    forecast.fits_capacity === false && notice('warn', 'The budget is too small to measure capacity. Raise the time budget or the boot limit.'),
    h('h3', {}, `${count(variants.length, 'variant')} to try`),
    h('ul', { class: 'variants-list', tabindex: 0 }, variants.map((variant) => h('li', {}, h('code', {}, variant.change || variant.name), variant.cause && h('small', {}, variant.cause)))),
  ];
}

/** @param {Answer} [answer] */
function preview(answer) {
  const fault = answer?.fault;
  if (fault) return [errorNotice(`${fault.label}: ${fault.message}`), h('div', {}, button(fault.line ? `Go to line ${fault.line}` : 'Go to the field', () => goTo(fault)))];
  if (answer?.refusal) return errorNotice([answer.refusal.field, answer.refusal.bare].filter(Boolean).join(': '));
  return answer?.check ? checked(answer.check) : empty('Paste a command to see how it is read.');
}

/** @param {Visit} visit */
function editor(visit) {
  let [draft, isSubmitting] = [loadDraft(), false];
  /** @type {Answer | undefined} */
  let answer;
  const isReady = () => !isSubmitting && answer?.check && answer.text === specText(draft);

  /**
   * @param {string} text
   * @param {unknown} refusal
   */
  function noteRefusal(text, refusal) {
    if (!(refusal instanceof ApiError) || isPassing(refusal)) throw refusal;
    answer = { text, refusal, fault: locate(draft, refusal) };
  }

  /** @param {Partial<Draft>} change */
  function edit(change) {
    const edited = { ...draft, ...change };
    saveDraft((draft = { ...edited, key: specText(edited) === specText(draft) ? draft.key : randomKey() }));
    checks.restart();
    draw();
  }

  /** @param {FileList} files */
  function take(files) {
    clearFailure();
    const form = draft.yaml === null ? draft : { yaml: null, ...toForm(draft.yaml) };
    valuesOf([...files]).then((values) => edit({ ...form, hasFile: true, values: { ...form.values, ...values } }), (error) => showFailure('Reading the file failed', error));
  }

  /** @param {{target: HTMLInputElement}} event */
  function oninput({ target: { name, value, files } }) {
    if (files) take(files);
    else edit(name === 'yaml' || name === 'rest' ? { [name]: value } : { values: { ...draft.values, [name]: value } });
  }

  /** @param {DragEvent} event */
  function ondrag(event) {
    if (!event.dataTransfer?.types.includes('Files')) return;
    event.preventDefault();
    if (event.type === 'drop') take(event.dataTransfer.files);
  }

  function toggle() {
    if (answer?.refusal) answer = undefined;
    edit(draft.yaml === null ? { yaml: specText(draft), values: {}, rest: '' } : { yaml: null, ...toForm(draft.yaml) });
  }

  async function submit() {
    const text = specText(draft);
    try {
      /** @type {Session} */
      const session = await post('/sessions', { body: text, headers: { 'Idempotency-Key': draft.key } });
      dropDraft();
      if (!visit.signal.aborted) location.hash = sessionUrl(session.id);
    } catch (error) {
      if (error instanceof ApiError && error.field) noteRefusal(text, error);
      else showFailure('Starting the session failed', error);
      isSubmitting = false;
      draw();
    }
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    if (answer?.fault) goTo(answer.fault);
    if (!isReady()) return;
    isSubmitting = true;
    clearFailure();
    draw();
    submit();
  }

  const { draw } = screen(visit, () => [pageHead('New session'), h('div', { class: 'columns top' },
    h('form', { class: 'card', oninput, onsubmit, ondragover: ondrag, ondrop: ondrag }, specEditor(draft, answer?.fault, () => edit({ hasFile: true })), h('div', { class: 'row' },
      h('button', { class: 'primary', 'aria-disabled': !isReady() && 'true' }, 'Start session'),
      h('button', { type: 'button', key: 'toggle', onclick: toggle }, draft.yaml === null ? 'Edit as YAML' : 'Use the form'))),
    card('What would boot', 'How warmlap reads your input. Nothing runs until you start the session.', preview(answer)))]);

  const checks = poll(3600, visit.signal, async (signal) => {
    await rest(TYPING_PAUSE_SECONDS, signal);
    const text = specText(draft);
    if (text === answer?.text) return;
    signal.throwIfAborted();
    try {
      answer = { text, check: text.trim() ? await post('/checks', { body: text, signal }) : undefined };
    } catch (error) {
      noteRefusal(text, error);
    }
    draw();
  });
  return checks.ended;
}

/** @param {Visit} visit */
export function newSessionPage(visit) {
  const { caller } = visit;
  setTitle('New session');
  if (maySubmit(caller) && !caller.embedded) return editor(visit);
  const why = caller.embedded ? 'This dashboard belongs to one session. Run warmlap serve for a server that takes more.' : `Your token has the ${caller.role} role. Sign in with a token that has the submit role.`;
  screen(visit, () => [pageHead('New session'), h('div', { class: 'card' }, empty('You cannot start a session here.', why))]);
}
