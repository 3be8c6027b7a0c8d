// What charts are drawn with: marks, lines and axes.

/**
 * @typedef {keyof typeof SHAPES} Shape
 * @typedef {{label: string, shape: Shape, look: string}} Series
 * @typedef {{title?: string, domain: [number, number], isTime?: boolean, names?: string[]}} Axis `names` stand at 0, 1, 2 and so on.
 */

import { svg } from './dom.js';
import { duration } from './format.js';
import { scale } from './scale.js';

/** Relative paths around a point. One path holds a whole series, so a thousand trials are still a few nodes. */
const SHAPES = {
  circle: 'm-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0',
  diamond: 'm0-5l5 5l-5 5l-5-5z',
  square: 'm-3.5-3.5h7v7h-7z',
  triangle: 'm0-4.5l5 8.5h-10z',
  rise: 'm0-8l7.5 13h-15z',
  fall: 'm0 8l7.5-13h-15z',
  upright: 'm0-7v14',
  cross: 'm-3.5-3.5l7 7m0-7l-7 7',
  line: 'm-8 0h16',
  thin: 'm-7-2h14v4h-14z',
  medium: 'm-7-4h14v8h-14z',
  block: 'm-7-6h14v12h-14z',
};

/**
 * @param {Series} series
 * @param {{x: number, y: number}[]} points
 */
export const marks = ({ shape, look }, points) =>
  svg('path', { class: `mark ${shape} ${look}`, d: points.map(({ x, y }) => `M${x} ${y}${SHAPES[shape]}`).join('') });

/**
 * @param {string} look
 * @param {{x: number, y: number}[]} points
 */
export const line = (look, points) => svg('path', { class: `mark line ${look}`, d: points.map(({ x, y }, at) => `${at ? 'L' : 'M'}${x} ${y}`).join('') });

const compact = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 6 });

const LONGEST_NAME = 14;

/**
 * Commits differ at their starts, and dated tags at their ends.
 * @param {string} name
 */
const shortened = (name) => (name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME / 2)}…${name.slice(1 - LONGEST_NAME / 2)}` : name);

/**
 * The places of as many names as fit, at even steps, and with none over an end of the axis.
 * @param {string[]} names
 * @param {number} width
 */
function namedTicks(names, width) {
  const room = 12 + 6.5 * Math.max(...names.map((name) => shortened(name).length));
  const step = Math.ceil((room * names.length) / width);
  const margin = Math.floor(step / 2);
  return names.map((_, at) => at).filter((at) => at % step === margin && at + margin < names.length + 1);
}

/**
 * @param {Axis} axis
 * @param {[number, number]} range
 * @param {number} top
 * @param {number} bottom
 */
export function bottomAxis({ title, domain, isTime, names }, range, top, bottom) {
  const { at, ticks: round } = scale(domain, range, isTime ? 70 : 55, isTime);
  const ticks = names ? namedTicks(names, range[1] - range[0]) : round;
  /** @param {number} tick */
  const label = (tick) => (names ? shortened(names[tick]) : isTime ? duration(tick) : compact.format(tick));
  const content = svg('g', { class: 'axis' },
    svg('path', { class: 'grid', d: ticks.map((tick) => `M${at(tick)} ${top}V${bottom}`).join('') }),
    svg('path', { class: 'edge', d: `M${range[0]} ${bottom}H${range[1]}` }),
    ticks.map((tick) => svg('text', { x: at(tick), y: bottom + 16, 'text-anchor': 'middle' }, label(tick))),
    title && svg('text', { class: 'title', x: range[1], y: bottom + 34, 'text-anchor': 'end' }, title));
  return { at, content };
}

/**
 * Two axes and their grid.
 * @param {number} width
 * @param {number} height
 * @param {Axis} across
 * @param {Axis} up
 */
export function plane(width, height, across, up) {
  const [top, bottom, right] = [26, height - 40, width - 14];
  const y = scale(up.domain, [bottom, top], 34);
  const left = 14 + 7 * Math.max(2, ...y.ticks.map((tick) => compact.format(tick).length));
  const x = bottomAxis(across, [left, right], top, bottom);
  const axes = [x.content, svg('g', { class: 'axis' },
    svg('path', { class: 'grid', d: y.ticks.map((tick) => `M${left} ${y.at(tick)}H${right}`).join('') }),
    y.ticks.map((tick) => svg('text', { x: left - 8, y: y.at(tick) + 4, 'text-anchor': 'end' }, compact.format(tick))),
    svg('text', { class: 'title', x: 0, y: 12 }, up.title))];
  return { x: x.at, y: y.at, left, right, top, bottom, axes };
}
