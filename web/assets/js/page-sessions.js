// All sessions, the newest first.

/** @import {Column} from './table.js' */
/** @import {Caller, Session, Visit} from './types.js' */
/** @import {Term} from './words.js' */
/** @typedef {{items: Session[], hasMore: boolean, refusal?: unknown}} Listed */

import { param, params, setParams } from './address.js';
import { getPages, hasStatus } from './api.js';
import { choice, pager, searchBox } from './controls.js';
import { h } from './dom.js';
import { NOTHING, gain, interval, sentence } from './format.js';
import { livePage } from './page.js';
import { maySubmit } from './roles.js';
import { sessionUrl, submitterUrl } from './routes.js';
import { budgetUse } from './session-health.js';
import { table } from './table.js';
import { badge, empty, errorNotice, labelTags, meter, pageHead, setTitle, simulatedTag, timeAgo } from './widgets.js';
import { STATUSES, VERDICTS, findingTerm, kindName, phaseName, stageName, statusTerm, statusWord, stopName, verdictTerm } from './words.js';

const FILTERS = ['q', 'label', 'submitted_by', 'status', 'verdict'];
const PAGE_SIZE = 50;
const pages = pager('pages', 'Show more', { first: 1, step: 1 });

/** @param {Session} session */
function statusCell(session) {
  const { waiting_reason: waiting, phase, jobs: [job], stop_reason: stop } = session;
  const doing = waiting ?? (stop ? stopName(stop) : [phase && phaseName(phase), job && `${stageName(job.stage).toLowerCase()} on ${job.node}`].filter(Boolean).join(' · '));
  return [badge(...statusTerm(session)), stop !== 'completed' && stop !== 'cancelled' && h('small', {}, sentence(doing))];
}

/**
 * A build's name may be a whole commit hash, which no badge has room for.
 * @param {Session} session
 */
function verdictCell(session) {
  const found = findingTerm(session);
  if (!found) return badge(...verdictTerm(session));
  const [label, build] = found[1].split(': ');
  return [badge(found[0], label), build && h('small', { class: 'long' }, build)];
}

/** @param {Session} session */
function gainCell({ gain_pct: percent, gain_ci95_pct: bounds, verdict, series, finding }) {
  // The first build of a series is compared with itself, and a broken one's speed is no result.
  if (percent === null || (series && ['first', 'broken'].includes(finding ?? 'first'))) return h('span', { class: 'muted blank' }, NOTHING);
  if (verdict === 'validated_win' && percent < 0) return [h('strong', { class: 'won' }, 'Met the SLO'), h('small', {}, `at a cost of ${(-percent).toFixed(1)}%`)];
  return [h('strong', { class: verdict === 'validated_win' ? 'won' : 'muted' }, gain(percent)), h('small', {}, bounds ? interval(bounds) : 'No interval')];
}

/**
 * The limit that is nearest, since the first to be reached ends the search.
 * @param {Session} session
 */
function budgetCell(session) {
  const [nearest] = budgetUse(session).sort((a, b) => b.fraction - a.fraction);
  return nearest && [meter(`${nearest.name} used`, nearest.fraction), h('small', {}, `${nearest.name}: ${nearest.text}`)];
}

/** @param {Session} session */
const nameCell = (session) => [
  h('a', { class: 'name', href: sessionUrl(session.id) }, session.name),
  simulatedTag(session),
  h('small', {}, [kindName(session), session.engine, session.model].filter(Boolean).join(' · '), labelTags(session.labels)),
];

const ticked = () => param('ticked').split(',').filter(Boolean);

/** @param {Session} session */
function tick({ id, name }) {
  const checked = ticked().includes(id);
  const onchange = () => setParams({ ticked: String(checked ? ticked().filter((other) => other !== id) : [...ticked(), id].slice(-2)) });
  return h('input', { type: 'checkbox', 'aria-label': `Compare ${name}`, checked, onchange });
}

/** @type {Column<Session>[]} */
const COLUMNS = [
  { title: 'Session', look: 'wide', cell: nameCell },
  { title: 'Status', look: 'wide', cell: statusCell },
  { title: 'Verdict', cell: verdictCell },
  { title: 'Gain', look: 'num', cell: gainCell },
  { title: 'Budget', look: 'short', cell: budgetCell },
  { title: 'Submitted', look: 'short', cell: ({ created_at: at, submitted_by: by }) => [timeAgo(at), h('small', {}, h('a', { href: submitterUrl(by) }, by))] },
  { title: 'Compare', look: 'tick', cell: tick },
];

function filters() {
  const resets = { pages: '' };
  /** @type {(any: string, terms: Record<string, Term>) => [string, string][]} */
  const options = (any, terms) => [['', any], ...Object.entries(terms).map(([word, [, label]]) => /** @type {[string, string]} */ ([word, label]))];
  return h('div', { class: 'filters', role: 'search' },
    searchBox('q', 'Search name or id', resets),
    searchBox('label', 'Label, as key=value', resets),
    searchBox('submitted_by', 'Submitted by', resets),
    choice('status', 'Status', options('Any status', STATUSES), resets),
    choice('verdict', 'Verdict', options('Any verdict', VERDICTS), resets));
}

function compareLink() {
  const [a, b] = ticked();
  if (!b) return a && h('span', { class: 'muted' }, 'Tick one more to compare');
  return h('a', { class: 'button primary', href: `#/compare?${new URLSearchParams({ a, b })}` }, 'Compare these two');
}

/**
 * @param {Listed} listed
 * @param {Caller} caller
 */
function list({ items, hasMore, refusal }, caller) {
  if (refusal) return errorNotice(refusal);
  if (items.length) return table(COLUMNS, items, (session) => session.id);
  if (hasMore) return empty('None of the newest sessions matches.', 'Choose Show more to search older ones.');
  if (Object.keys(params(...FILTERS)).length) return empty('No session matches.', 'Try fewer filters.');
  return empty('There are no sessions yet.', maySubmit(caller) && [h('a', { href: '#/new' }, 'Start one here'), ', or run '], h('code', {}, 'warmlap submit SPEC'));
}

/**
 * A filter finds only the rows that show its word. The server has no word for waiting, or for a verdict that is pending.
 * @param {AbortSignal} signal
 * @returns {Promise<Listed>}
 */
async function load(signal) {
  const { status, verdict, ...asked } = params(...FILTERS);
  if (status) asked.status = status === 'waiting' ? 'running' : status;
  if (verdict && verdict !== 'pending') asked.verdict = verdict;
  /** @param {Session} session */
  const matches = (session) => (!status || statusWord(session) === status) && (!verdict || (!findingTerm(session) && (session.verdict ?? 'pending') === verdict));
  try {
    /** @type {Listed} */
    const { items, hasMore } = await getPages('/sessions', { ...asked, limit: String(PAGE_SIZE) }, pages.shown(), signal);
    return { items: items.filter(matches), hasMore };
  } catch (refusal) {
    if (!hasStatus(refusal, 400)) throw refusal;
    return { items: [], hasMore: false, refusal };
  }
}

/** @param {Visit} visit */
export function sessionsPage(visit) {
  setTitle('Sessions');
  return livePage(visit, {
    seconds: 3,
    question: () => params(...FILTERS, 'pages'),
    load,
    view: (listed) => [
      pageHead('Sessions', h('div', { class: 'actions' }, compareLink())),
      filters(),
      h('div', { class: 'card sessions' }, list(listed, visit.caller), listed.hasMore && h('div', { class: 'more' }, pages.button())),
    ],
  });
}
