// Gains and their intervals on one scale that always shows zero, as rows of a forest plot.

/** @import {Child} from './dom.js' */
/** @import {Interval} from './types.js' */
/** @typedef {{gain: number, interval?: Interval | null}} Estimate */
/** @typedef {Estimate & {label: Child, note?: Child, look: string}} Row */

import { h } from './dom.js';
import { gain, interval } from './format.js';
import { extent } from './scale.js';

/**
 * Gives a function that draws an estimate. An interval far wider than any gain is cut off, and fades out there.
 * @param {Estimate[]} estimates
 */
export function intervalScale(estimates) {
  const limit = Math.max(25, ...estimates.map((estimate) => 3 * Math.abs(estimate.gain)));
  /** @param {number} value */
  const clamp = (value) => Math.max(-limit, Math.min(limit, value));
  const [least, most] = extent([0, ...estimates.flatMap((estimate) => [estimate.gain, ...(estimate.interval ?? [])]).map(clamp)], 0);
  /** @param {number} value */
  const at = (value) => 4 + (92 * (clamp(value) - least)) / (most - least);

  /**
   * @param {Estimate} estimate
   * @param {string} look
   */
  return ({ gain: value, interval: bounds }, look) =>
    h('span', { class: `track ${look}`, 'aria-hidden': 'true' },
      h('span', { class: 'zero', style: { left: `${at(0)}%` } }),
      bounds && h('span', {
        class: bounds.some((bound) => clamp(bound) !== bound) ? 'range cut' : 'range',
        style: { left: `${at(bounds[0])}%`, width: `${at(bounds[1]) - at(bounds[0])}%` },
      }),
      h('span', { class: 'dot', style: { left: `${at(value)}%` } }));
}

/** @param {Row[]} rows */
export function forest(rows) {
  const track = intervalScale(rows);
  return h('ul', { class: 'forest' }, rows.map((row) => h('li', {},
    h('div', {}, row.label, row.note && h('small', {}, row.note)),
    track(row, row.look),
    h('div', { class: 'num' }, h('strong', {}, gain(row.gain)), row.interval && h('small', {}, interval(row.interval))))));
}
