// The planner's decisions and the session's other events, the newest first.

/** @import {SessionEvent} from './types.js' */

import { param } from './address.js';
import { choice, pager } from './controls.js';
import { h } from './dom.js';
import { capital, dateAndTime, plain, timeOfDay } from './format.js';
import { card, empty } from './widgets.js';

const older = pager('events-shown', 'Show older', { first: 50, step: 200 });

/** @param {SessionEvent[]} events */
export function activityCard(events) {
  const showsAll = param('events') === 'all';
  const wanted = showsAll ? events : events.filter(({ kind }) => kind === 'planned');
  /** @param {SessionEvent} event */
  const item = ({ id, at, kind, text }) => h('li', { key: id },
    h('time', { datetime: at, title: dateAndTime(at) }, timeOfDay(at)),
    h('span', {}, showsAll && h('strong', {}, `${capital(plain(kind))} `), text));
  return card('Decisions', 'What warmlap chose to boot, and why.',
    h('div', { class: 'corner' }, choice('events', 'Events shown', [['', 'Decisions'], ['all', 'All events']])),
    h('div', { class: 'events', tabindex: 0 },
      wanted.length ? h('ol', {}, wanted.slice(-older.shown()).reverse().map(item)) : empty('Nothing has been decided yet.'),
      wanted.length > older.shown() && h('div', { class: 'more' }, older.button())));
}
