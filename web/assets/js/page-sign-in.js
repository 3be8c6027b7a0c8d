// Trades a token for a cookie that no script can read.

/** @import {Caller} from './types.js' */

import { ApiError, hasStatus, post } from './api.js';
import { h } from './dom.js';
import { patch } from './patch.js';
import { errorNotice, field, setTitle } from './widgets.js';

/**
 * @param {string} token
 * @returns {Promise<Caller>}
 */
export async function signIn(token) {
  // `fetch` would refuse such a header in the same way as it reports a server that is down.
  if (!/^[!-~]+$/.test(token)) throw new ApiError(401, 'That is not a token. Paste the whole token, which starts with `wl_`.');
  return post('/sign-in', { headers: { Authorization: `Bearer ${token}` } }).catch((error) => {
    throw hasStatus(error, 401) ? new ApiError(401, 'That token is unknown or revoked, or has expired. Create a new one with `warmlap token create`.') : error;
  });
}

/**
 * @param {HTMLElement} main
 * @param {unknown} problem Why an earlier token did not work, if there was one.
 * @param {(caller: Caller) => void} onSignedIn
 */
export function signInPage(main, problem, onSignedIn) {
  const token = h('input', { type: 'password', required: true, autocomplete: 'off', placeholder: 'wl_…' });
  const feedback = h('div', {}, problem ? errorNotice(problem) : null);
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    signIn(token.value.trim()).then(onSignedIn, (error) => patch(feedback, errorNotice(error)));
  }
  setTitle('Sign in');
  main.replaceChildren(h('form', { class: 'card stack sign-in', onsubmit },
    h('h1', {}, 'Sign in'),
    field('Token', token),
    feedback,
    h('button', { class: 'primary' }, 'Sign in'),
    h('p', { class: 'muted' }, 'To get a token, run ', h('code', {}, 'warmlap token create --role view'), ' on the warmlap server. For ',
      h('code', {}, 'warmlap tune'), ', open the address that it printed.')));
  token.focus();
}
