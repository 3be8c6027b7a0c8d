// Two sessions side by side. The server decides whether they measured the same thing.

/** @import {Comparison, Report, Session, Visit} from './types.js' */
/** @typedef {{session: Session, report: Report}} Side */
/** @typedef {{revisions: string, a: Side, b: Side, comparison: Comparison}} Compared */

import { params } from './address.js';
import { get, getPages } from './api.js';
import { curveOf, drawSweep } from './chart-sweep.js';
import { chartCard } from './chart.js';
import { commandDiff } from './command.js';
import { choice } from './controls.js';
import { h } from './dom.js';
import { dateAndTime } from './format.js';
import { livePage } from './page.js';
import { buildFinding } from './report-builds.js';
import { metricsTable } from './report-cards.js';
import { sessionUrl } from './routes.js';
import { table } from './table.js';
import { verdictSummary } from './verdict.js';
import { badge, card, empty, field, notice, pageHead, prose, setTitle, simulatedTag } from './widgets.js';
import { findingTerm, statusTerm, verdictTerm } from './words.js';

/**
 * @param {Side} side
 * @param {string} letter
 * @param {boolean} isComparable If not, its own gain is left out too, since two gains side by side get compared.
 */
const sideCard = ({ session, report }, letter, isComparable) => h('section', { class: 'card', 'aria-label': `Session ${letter}` },
  h('div', { class: 'row' }, h('h2', {}, `${letter}: `, h('a', { href: sessionUrl(session.id) }, session.name)), badge(...statusTerm(session)), simulatedTag(report)),
  isComparable ? buildFinding(report, true)?.summary ?? verdictSummary(report) : badge(...findingTerm(session) ?? verdictTerm(report)),
  h('small', { class: 'foot' }, 'This result is against the session’s own baseline, not against the other session.'));

/** @param {Compared} compared */
function comparisonView({ a, b, comparison: { comparable, metric, change_pct: change, conditions, warnings, notes } }) {
  const curves = [curveOf(a.report, 'Best of A', (point) => point.best), curveOf(b.report, 'Best of B', (point) => point.best)];
  return [
    notice(comparable ? 'info' : 'warn',
      h('strong', {}, comparable ? 'These sessions measured the same thing.' : 'These numbers are not comparable.'),
      h('ul', { class: 'bare' }, [...warnings, ...notes].map((text) => h('li', {}, prose(text))))),
    h('div', { class: 'columns' }, sideCard(a, 'A', comparable), sideCard(b, 'B', comparable)),
    card('Conditions', null, table([
      { title: 'Condition', look: 'short', cell: (row) => [row.name, ' ', row.differs && badge(row.must_match ? 'warn' : 'info', 'Differs')] },
      { title: 'A', look: 'wide', cell: (row) => row.a },
      { title: 'B', look: 'wide', cell: (row) => row.b },
    ], conditions)),
    h('div', { class: 'columns' },
      card('Metrics', `For each session’s best launch.${comparable ? '' : ' The change is left out, because the sessions are not comparable.'}`,
        metricsTable([metric, b.report.metric], [['A', a.report.best.metrics], ['B', b.report.best.metrics]], comparable ? { [metric]: change } : null)),
      card('Command', 'How the best launch of B differs from that of A.', commandDiff(a.report.best, b.report.best))),
    comparable && a.report.sweep.length > 0 && b.report.sweep.length > 0 &&
      chartCard('Sweep', 'Each mark is one concurrency. Up and right is better.', (width) => drawSweep(curves, width)),
  ];
}

/** @param {Session[]} sessions */
function pickers(sessions) {
  const names = new Map(sessions.map(({ id, name, created_at: created }) => [id, `${name} (${dateAndTime(created)})`]));
  return h('div', { class: 'pickers columns' }, ['A', 'B'].map((letter) =>
    field(letter, choice(letter.toLowerCase(), `Session ${letter}`, [['', 'Choose a session'], ...names]))));
}

/** @param {Visit} visit */
export function comparePage(visit) {
  /** @type {Compared | undefined} */
  let compared;

  /** @param {AbortSignal} signal */
  async function load(signal) {
    const ids = params('a', 'b');
    const [recent, chosen] = await Promise.all([
      getPages('/sessions', { limit: '100' }, 1, signal),
      Promise.all(Object.values(ids).map((id) => /** @type {Promise<Session>} */ (get(`/sessions/${encodeURIComponent(id)}`, signal)))),
    ]);
    const revisions = JSON.stringify(chosen.map(({ id, revision }) => [id, revision]));
    if (chosen.length < 2) compared = undefined;
    else if (revisions !== compared?.revisions) {
      /** @type {(session: Session) => Promise<Side>} */
      const withReport = async (session) => ({ session, report: await get(`/sessions/${session.id}/report`, signal) });
      const [a, b] = await Promise.all(chosen.map(withReport));
      compared = { revisions, a, b, comparison: await get(`/comparison?${new URLSearchParams(ids)}`, signal) };
    }
    return /** @type {Session[]} */ ([...recent.items, ...chosen]);
  }

  setTitle('Compare');
  return livePage(visit, {
    seconds: 30,
    question: () => params('a', 'b'),
    load,
    view: (sessions) => [pageHead('Compare'), pickers(sessions), compared ? comparisonView(compared) : h('div', { class: 'card' }, empty('Choose two sessions.'))],
  });
}
