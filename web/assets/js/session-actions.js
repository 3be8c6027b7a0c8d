// Steering a session. The server says which actions are possible now, and reads what is typed as the CLI does.

/** @import {Caller, Session} from './types.js' */

import { actionButton } from './action.js';
import { post } from './api.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { duration, number, whole } from './format.js';
import { maySubmit } from './roles.js';
import { sessionUrl } from './routes.js';
import { randomKey } from './tab.js';
import { button, field } from './widgets.js';

/**
 * @param {Session} session
 * @param {string} action
 * @param {object} [body]
 */
const send = ({ id }, action, body = {}) => post(`/sessions/${id}/${action}`, { body: JSON.stringify(body) });

/** @param {Session} session */
function askToResume(session) {
  const { budget, spent } = session;
  const time = h('input', { name: 'budget.time', value: budget.time, required: true });
  const limits = /** @type {const} */ ([['boots', 'Boots', whole(spent.boots)], ['trials', 'Trials', ''], ['gpu_hours', 'GPU hours', number(spent.gpu_seconds / 3600)]])
    .map(([key, label, used]) => {
      const step = key === 'gpu_hours' ? 'any' : 1;
      const input = h('input', { name: `budget.${key}`, type: 'number', min: 0, step, value: budget[key], placeholder: 'No limit', required: budget[key] !== null });
      return { key, input, node: field(label, input, used && `${used} spent`) };
    });
  const content = [
    h('p', { class: 'muted' }, 'Each limit is a total, and includes what has been spent.'),
    h('div', { class: 'fields' }, field('Time', time, `${duration(spent.run_seconds)} spent`), limits.map(({ node }) => node)),
  ];
  ask({ title: 'Resume with a larger budget', action: 'Resume' }, content, () => {
    const given = limits.filter(({ input }) => input.value).map(({ key, input }) => [key, input.valueAsNumber]);
    return send(session, 'resume', { budget: { time: time.value, ...Object.fromEntries(given) } });
  });
}

/** @param {Session} session */
function askForVariant(session) {
  const code = { class: 'mono', spellcheck: 'false', autocapitalize: 'off', autocomplete: 'off' };
  const add = h('input', { ...code, name: 'add', placeholder: '--kv-cache-dtype fp8' });
  const remove = h('input', { ...code, name: 'remove', placeholder: '--enforce-eager' });
  const env = h('textarea', { ...code, name: 'env', rows: 2, placeholder: 'NCCL_PROTO=LL' });
  const name = h('input', { name: 'name', autocomplete: 'off', placeholder: 'A summary of the change' });
  const content = [field('Flags to add or replace', add), field('Flags to remove', remove), field('Environment', env, 'As in a shell: A=1 B=\'two words\''), field('Name', name)];
  ask({ title: 'Add a variant', action: 'Add' }, content, () =>
    send(session, 'variants', Object.fromEntries([add, remove, env, name].map((control) => [control.name, control.value.trim() || undefined]))));
}

/** @param {Session} session */
function askForPriority(session) {
  const priority = h('input', { name: 'priority', type: 'number', step: 1, value: session.priority, required: true });
  ask({ title: 'Change the priority', action: 'Change' }, field('Priority', priority, 'From −100 to 100. The highest gets the next free GPUs.'),
    () => send(session, 'priority', { priority: priority.valueAsNumber }));
}

/** @param {Session} session */
function askToRerun({ id, name, series }) {
  const what = series ? 'A new session compares the same two builds, and adds nothing to the series.' : 'A new session starts from the same spec.';
  const headers = { 'Idempotency-Key': randomKey() };
  ask({ title: `Run ${name} again?`, action: 'Run again' }, h('p', {}, `${what} This one stays as it is.`), async () => {
    location.hash = sessionUrl(/** @type {Session} */ (await post(`/sessions/${id}/rerun`, { headers })).id);
  });
}

/** @param {Session} session */
function askToCancel(session) {
  ask({ title: `Cancel ${session.name}?`, action: 'Cancel session', isDestructive: true },
    h('p', {}, 'Its engines are stopped now. The report is kept, and so is any win that has been validated.'), () => send(session, 'cancel'));
}

/** @param {Session} session */
function askToDelete({ id, name }) {
  ask({ title: `Delete ${name}?`, action: 'Delete session', isDestructive: true }, h('p', {}, 'Its report, logs and uploads are deleted for good.'), async () => {
    await post(`/sessions/${id}`, { method: 'DELETE' });
    location.replace('#/sessions');
  });
}

/**
 * @param {Session} session
 * @param {Caller} caller
 */
export function sessionActions(session, caller) {
  // The server of a `tune` ends with its session.
  if (!maySubmit(caller) || (caller.embedded && session.status === 'finished')) return null;
  const may = new Set(session.actions);
  const isPaused = session.status === 'paused';
  return [
    may.has('pause') && actionButton('Pause', { key: 'pause', failure: 'Pausing failed' }, () => send(session, 'pause')),
    may.has('resume') && isPaused && actionButton('Resume', { key: 'pause', failure: 'Resuming failed' }, () => send(session, 'resume')),
    may.has('resume') && button(isPaused ? 'Change budget…' : 'Resume…', () => askToResume(session)),
    may.has('add_variant') && button('Add variant…', () => askForVariant(session)),
    may.has('set_priority') && !caller.embedded && button('Priority…', () => askForPriority(session)),
    may.has('rerun') && !caller.embedded && button('Run again…', () => askToRerun(session)),
    may.has('cancel') && button('Cancel…', () => askToCancel(session)),
    may.has('delete') && button('Delete…', () => askToDelete(session)),
  ];
}
