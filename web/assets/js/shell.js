// What surrounds every page: the top bar and the theme.

/** @import {Caller} from './types.js' */

import { actionButton } from './action.js';
import { h } from './dom.js';
import { patch } from './patch.js';
import { maySubmit } from './roles.js';
import { button } from './widgets.js';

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

/** @param {{caller: Caller, path: string, signOut: () => Promise<void>}} [signedIn] */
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
      signedIn && [link('sessions', 'Sessions'), link('series', 'Series'), link('fleet', 'Fleet'), link('recipes', 'Recipes')],
      onServer && maySubmit(onServer.caller) && link('new', 'New session')),
    h('div', { class: 'account' },
      onServer && h('span', { class: 'muted who' }, [...new Set([onServer.caller.name, onServer.caller.role])].join(' · ')),
      themeButton(),
      onServer && actionButton('Sign out', { failure: 'Signing out failed, so you are still signed in', look: 'quiet' }, onServer.signOut)));
}
