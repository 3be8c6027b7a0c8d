// Two sessions side by side.

/** @import {Side} from './comparability.js' */
/** @import {Session, Visit} from './types.js' */

import { get, getPages } from './api.js';
import { curveOf, drawSweep } from './chart-sweep.js';
import { chart } from './chart.js';
import { commandDiff } from './command.js';
import { compareConditions } from './comparability.js';
import { h, replace } from './dom.js';
import { ago } from './format.js';
import { poll } from './live.js';
import { metricsTable } from './report-cards.js';
import { sessionUrl } from './routes.js';
import { table } from './table.js';
import { verdictSummary } from './verdict.js';
import { badge, card, empty, field, notice, pageHead, select, setTitle, simulatedTag } from './widgets.js';
import { statusTerm } from './words.js';

/**
 * @param {Side} side
 * @param {string} letter
 */
const sideCard = ({ session, report }, letter) => h('section', { class: 'card', 'aria-label': `Session ${letter}` },
  h('div', { class: 'row' }, h('h2', {}, `${letter}: `, h('a', { href: sessionUrl(session.id) }, session.name)), badge(...statusTerm(session)), simulatedTag(report)),
  verdictSummary(report));

/**
 * @param {Side} a
 * @param {Side} b
 */
function sweepCard(a, b) {
  const { node, update } = chart('Sweep');
  update((width) => drawSweep([curveOf(a.report, 'Best of A', (point) => point.best), curveOf(b.report, 'Best of B', (point) => point.best)], width));
  return card('Sweep', 'Each mark is a level of concurrency. Up and right is better.', node);
}

/**
 * @param {Side} a
 * @param {Side} b
 */
function comparison(a, b) {
  const conditions = compareConditions(a, b);
  const obstacles = conditions.filter(({ differs, mustMatch }) => differs && mustMatch).map(({ name }) => name.toLowerCase());
  const isComparable = !obstacles.length;
  return [
    isComparable
      ? notice('info', h('strong', {}, 'These sessions measured the same thing. '), 'Their boots were not paired, so a small difference may be drift. ', h('code', {}, 'warmlap compare'), ' can prove one.')
      : notice('warn', h('strong', {}, 'These numbers are not comparable. '), `The sessions differ in ${new Intl.ListFormat('en').format(obstacles)}.`),
    h('div', { class: 'columns' }, sideCard(a, 'A'), sideCard(b, 'B')),
    card('Conditions', null, table([
      { title: 'Condition', look: 'short', cell: (row) => row.name },
      { title: 'A', look: 'wide', cell: (row) => row.a },
      { title: 'B', look: 'wide', cell: (row) => row.b },
      { title: 'Match', cell: (row) => (row.differs ? badge(row.mustMatch ? 'warn' : 'info', 'Differs') : h('span', { class: 'muted' }, 'Same')) },
    ], conditions)),
    h('div', { class: 'columns' },
      card('Metrics', `Of each session’s best command.${isComparable ? '' : ' No change is given, since it would mean nothing.'}`,
        metricsTable([a.report.metric, b.report.metric], [['A', a.report.best.metrics], ['B', b.report.best.metrics]], isComparable)),
      card('Command', 'From the best of A to the best of B.', commandDiff(a.report.best, b.report.best))),
    isComparable && a.report.sweep.length > 0 && b.report.sweep.length > 0 && sweepCard(a, b),
  ];
}

/** @param {Visit} visit */
export function comparePage({ main, query, signal }) {
  const ids = ['a', 'b'].map((key) => query.get(key) ?? '');
  /**
   * @param {string} id
   * @returns {Promise<Side | undefined>}
   */
  async function load(id) {
    const path = `/sessions/${encodeURIComponent(id)}`;
    return id ? { session: await get(path, signal), report: await get(`${path}/report`, signal) } : undefined;
  }
  setTitle('Compare');
  return poll(0, signal, async () => {
    const [recent, a, b] = await Promise.all([getPages('/sessions', { limit: '100' }, 1, signal), load(ids[0]), load(ids[1])]);
    /** @type {Session[]} */
    const sessions = [...recent.items, ...[a, b].flatMap((side) => side?.session ?? [])];
    const options = new Map(sessions.map(({ id, name, created_at: created }) => [id, `${name} (${ago(created)})`]));
    const pickers = ['A', 'B'].map((letter, at) => select(`Session ${letter}`, [['', 'Choose a session'], ...options], ids[at]));
    const onchange = () => (location.hash = `#/compare?${new URLSearchParams({ a: pickers[0].value, b: pickers[1].value })}`);
    replace(main, pageHead('Compare'),
      h('div', { class: 'columns', onchange }, field('A', pickers[0]), field('B', pickers[1])),
      a && b ? comparison(a, b) : h('div', { class: 'card' }, empty('Choose two sessions.')));
    return 'done';
  }).ended;
}
