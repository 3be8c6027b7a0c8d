// What surrounds every page: the top bar, the theme, and news of the connection.

/** @import {Caller} from './types.js' */

import { h, patch } from './dom.js';
import { maySubmit } from './roles.js';
import { button, notice } from './widgets.js';

const THEMES = ['auto', 'light', 'dark'];
const root = document.documentElement;

/**
 * A browser may refuse storage, and then the choice lasts as long as the page.
 * @param {string} [chosen]
 */
function applyTheme(chosen) {
  root.dataset.theme = chosen ?? 'auto';
  try {
    if (chosen) localStorage.setItem('warmlap-theme', chosen);
    root.dataset.theme = localStorage.getItem('warmlap-theme') ?? 'auto';
  } catch {
    // The theme is applied already.
  }
}
applyTheme();

function themeButton() {
  const label = () => `Theme: ${root.dataset.theme}`;
  return button(label(), ({ currentTarget }) => {
    applyTheme(THEMES[(THEMES.indexOf(root.dataset.theme ?? '') + 1) % THEMES.length]);
    /** @type {HTMLElement} */ (currentTarget).textContent = label();
  }, 'quiet');
}

/** @param {{caller: Caller, path: string, signOut: () => void}} [signedIn] */
export function showTopBar(signedIn) {
  const section = signedIn?.path.split('/')[1] || 'sessions';
  /**
   * @param {string} name
   * @param {string} text
   */
  const link = (name, text) => h('a', { href: `#/${name}`, 'aria-current': name === section && 'page' }, text);
  const onServer = signedIn && !signedIn.caller.embedded ? signedIn : undefined;
  patch(/** @type {HTMLElement} */ (document.getElementById('top')),
    button('Skip to content', () => document.getElementById('main')?.focus(), 'skip'),
    h('a', { class: 'brand', href: '#/sessions' }, h('img', { src: 'assets/favicon.svg', alt: '', width: 22, height: 22 }), 'warmlap'),
    h('nav', { 'aria-label': 'Pages' },
      signedIn && [link('sessions', 'Sessions'), link('fleet', 'Fleet'), link('recipes', 'Recipes')],
      onServer && maySubmit(onServer.caller) && link('new', 'New session')),
    h('div', { class: 'account' },
      onServer && h('span', { class: 'muted who' }, [...new Set([onServer.caller.name, onServer.caller.role])].join(' · ')),
      themeButton(),
      onServer && button('Sign out', onServer.signOut, 'quiet')));
}

/**
 * @param {'fine' | 'reconnecting' | 'faulty' | 'ended'} state
 * @param {string} [detail]
 */
export function showConnection(state, detail) {
  patch(/** @type {HTMLElement} */ (document.getElementById('connection')),
    state === 'reconnecting' && notice('warn', h('strong', {}, 'Reconnecting… '), 'The server does not answer, so this page may be out of date.'),
    state === 'faulty' && notice('bad', h('strong', {}, 'The server had an error. '), `Trying again: ${detail}`),
    state === 'ended' && notice('info', h('strong', {}, 'This run has ended, and its server with it. '),
      'This is the last that the page saw. The final verdict is in the terminal, and in ', h('code', {}, 'warmlap report'), '.'));
}
