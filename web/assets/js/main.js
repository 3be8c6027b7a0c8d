// Signs in, and shows the page that the address names.

/** @import {Caller, Page, Session, Visit} from './types.js' */

import { address } from './address.js';
import { BRIEF, get, hasStatus, post } from './api.js';
import { clearFailure, showEnded } from './banners.js';
import { connection } from './connection.js';
import { h } from './dom.js';
import { dropDraft } from './draft.js';
import { watchServer } from './heartbeat.js';
import { poll } from './live.js';
import { comparePage } from './page-compare.js';
import { fleetPage } from './page-fleet.js';
import { jobPage } from './page-job.js';
import { newSessionPage } from './page-new.js';
import { recipesPage } from './page-recipes.js';
import { allSeriesPage, seriesPage } from './page-series.js';
import { sessionPage } from './page-session.js';
import { sessionsPage } from './page-sessions.js';
import { signIn, signInPage } from './page-sign-in.js';
import { keepPlace } from './place.js';
import { sessionUrl } from './routes.js';
import { showTopBar } from './shell.js';
import { empty, loading, messageOf, pageHead, setTitle } from './widgets.js';

/** @type {[RegExp, (visit: Visit) => Promise<unknown> | void][]} */
const ROUTES = [
  [/^(?:\/|\/sessions)?$/, sessionsPage],
  [/^\/sessions\/([\w-]+)$/, sessionPage],
  [/^\/sessions\/([\w-]+)\/jobs\/(\d+)$/, jobPage],
  [/^\/compare$/, comparePage],
  [/^\/series$/, allSeriesPage],
  [/^\/series\/(.+)$/, seriesPage],
  [/^\/fleet$/, fleetPage],
  [/^\/recipes$/, recipesPage],
  [/^\/new$/, newSessionPage],
];

const main = /** @type {HTMLElement} */ (document.getElementById('main'));

/** @type {Caller | undefined} */
let caller;
let [visit, signedIn] = [new AbortController(), new AbortController()];
/** The server of a `tune` does not come back, so what is on the screen is all that there will be. */
let hasEnded = false;

function leavePage() {
  visit.abort();
  visit = new AbortController();
  document.querySelector('dialog')?.remove();
  clearFailure();
  return visit.signal;
}

/**
 * @param {string} title
 * @param {string} detail
 */
function showDeadEnd(title, detail) {
  leavePage();
  setTitle(title);
  main.replaceChildren(pageHead(title), h('div', { class: 'card', role: 'alert' }, empty(detail, h('a', { href: '#/sessions' }, 'Go to the sessions'))));
}

function endIfEmbedded() {
  if (!caller?.embedded) return;
  hasEnded = true;
  signedIn.abort();
  leavePage();
  setTitle('Ended');
  showEnded(true);
}

/** @param {Caller} [who] */
function setCaller(who) {
  caller = who;
  signedIn.abort();
  signedIn = new AbortController();
  if (who) watchServer(signedIn.signal, endIfEmbedded).catch(askForToken);
}

/** @param {unknown} [problem] */
function askForToken(problem) {
  leavePage();
  setCaller();
  showTopBar();
  signInPage(main, problem, (who) => {
    setCaller(who);
    navigate();
  });
}

async function signOut() {
  await post('/sign-out', BRIEF);
  askForToken();
  dropDraft();
}

/** The token leaves the address, and so the history, before anything else happens. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token !== null) history.replaceState(null, '', location.pathname);
  return token;
}

/**
 * @param {AbortSignal} signal
 * @param {string | null} token
 */
async function showPage(signal, token) {
  await poll(0, signal, async (current) => {
    if (token || !caller) setCaller(token ? await signIn(token) : await get('/me', current, BRIEF));
    if (caller?.embedded && !location.hash) {
      const [newest] = /** @type {Page<Session>} */ (await get('/sessions?limit=1', current)).items;
      if (newest) history.replaceState(history.state, '', sessionUrl(newest.id));
    }
    return 'done';
  }).ended;
  if (!caller || signal.aborted) return;

  const { path } = address();
  showTopBar({ caller, path, signOut });
  for (const [pattern, page] of ROUTES) {
    const captured = pattern.exec(path)?.slice(1);
    if (captured) return page({ main, captured, caller, signal });
  }
  showDeadEnd('Not found', 'The dashboard has no such page.');
}

async function navigate() {
  const token = takeToken();
  if (hasEnded && !token) return;
  hasEnded = false;
  showEnded(false);
  const signal = leavePage();
  main.replaceChildren(loading());
  keepPlace(main, signal);
  try {
    await showPage(signal, token);
  } catch (error) {
    if (signal.aborted) return;
    if (hasStatus(error, 401) || hasStatus(error, 403)) askForToken(token ? error : undefined);
    else showDeadEnd(hasStatus(error, 404) ? 'Not found' : 'This page could not be shown', messageOf(error));
  }
}

connection.addEventListener('signed-out', () => caller && askForToken('Your token has expired or was revoked. Sign in with another.'));
addEventListener('hashchange', navigate);
showTopBar();
navigate();
