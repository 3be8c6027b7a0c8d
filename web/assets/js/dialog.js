// A modal form, which stays open with the server's reason if it is refused.

/** @import {Child} from './dom.js' */

import { h, replace } from './dom.js';
import { button, errorNotice } from './widgets.js';

/**
 * @param {{title: string, action: string, isDestructive?: boolean}} about
 * @param {Child} content
 * @param {() => Promise<unknown>} act
 */
export function ask({ title, action, isDestructive }, content, act) {
  const [feedback, confirm] = [h('div'), h('button', { class: isDestructive ? 'danger' : 'primary' }, action)];
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    await act().then(() => dialog.close(), (error) => replace(feedback, errorNotice(error)));
    confirm.disabled = false;
  }
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-label': title, onclose: () => dialog.remove() },
    h('form', { class: 'stack', onsubmit }, h('h2', {}, title), content, feedback,
      h('div', { class: 'row end' }, button('Go back', () => dialog.close()), confirm)));
  document.body.appendChild(dialog).showModal();
}
