// What every page says of the connection, and of an action that failed. It floats, so that it moves nothing.

/** @import {Trouble} from './connection.js' */

import { Silence, isPassing } from './api.js';
import { connection, currentTrouble } from './connection.js';
import { h } from './dom.js';
import { dateAndTime } from './format.js';
import { patch } from './patch.js';
import { button, messageOf, notice, prose } from './widgets.js';

/** A failure that an outage caused goes with the outage, but not before it could be read. */
const READING_MS = 6000;

/** @type {{what: string, error: unknown, isRead: boolean} | undefined} */
let failure;
let hasEnded = false;

/** @param {Trouble} trouble */
function staleNotice({ error, since }) {
  const at = since && new Date(since).toISOString();
  return notice(error.status ? 'bad' : 'warn',
    h('strong', {}, error.status ? `The server had an error: ${error.message}. ` : `${error.message} `),
    at && ['This page has not been updated since ', h('time', { datetime: at }, dateAndTime(at)), '. '],
    error.status ? 'Trying again…' : 'Reconnecting…');
}

const endedNotice = () => notice('info', h('strong', {}, 'This session has ended, and its dashboard has stopped. '),
  'The page shows its last update. The final verdict is in the terminal, and in ', h('code', {}, 'warmlap report'), '.');

/** @param {NonNullable<typeof failure>} failed */
const failureNotice = ({ what, error }) => notice('bad', h('div', { class: 'row' },
  h('span', {}, h('strong', {}, `${what}. `), prose(messageOf(error)), error instanceof Silence && ' The action may still happen when the server responds again.'),
  h('div', { class: 'actions' }, button('Dismiss', clearFailure))));

function draw() {
  const trouble = currentTrouble();
  if (failure?.isRead && !trouble && isPassing(failure.error)) failure = undefined;
  document.body.classList.toggle('stale', Boolean(trouble));
  document.body.classList.toggle('ended', hasEnded);
  patch(/** @type {HTMLElement} */ (document.getElementById('banners')),
    h('div', { class: 'failure', role: failure && 'alert' }, failure && failureNotice(failure)),
    h('div', { class: 'connection', role: 'status' }, hasEnded ? endedNotice() : trouble && staleNotice(trouble)));
}
connection.addEventListener('change', draw);
draw();

/**
 * @param {string} what Such as "node-a was not drained".
 * @param {unknown} error
 */
export function showFailure(what, error) {
  const shown = { what, error, isRead: false };
  failure = shown;
  setTimeout(() => {
    shown.isRead = true;
    draw();
  }, READING_MS);
  draw();
}

export function clearFailure() {
  failure = undefined;
  draw();
}

/** @param {boolean} isOver Whether the server of a `tune` has gone for good. */
export function showEnded(isOver) {
  hasEnded = isOver;
  draw();
}
