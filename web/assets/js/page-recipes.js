// What earlier sessions learned, by model, engine, hardware and workload.

/** @import {Finding, Recipe, Visit} from './types.js' */
/** @import {Tone} from './widgets.js' */

import { param, params } from './address.js';
import { getPages } from './api.js';
import { pager, searchBox } from './controls.js';
import { h } from './dom.js';
import { capital, count, gain, plain } from './format.js';
import { metricName } from './metrics.js';
import { livePage } from './page.js';
import { shareBars } from './report-insight.js';
import { sessionUrl } from './routes.js';
import { badge, empty, pageHead, setTitle, simulatedTag, timeAgo } from './widgets.js';

/** In the order that they are shown. @type {Map<string, [Tone, string]>} */
const KINDS = new Map([['win', ['good', 'Win']], ['dead_end', ['idle', 'Dead end']], ['cannot_boot', ['bad', 'Cannot boot']]]);

/** @param {Finding} finding */
const rank = ({ kind }) => [...KINDS.keys(), kind].indexOf(kind);

/**
 * A win on an SLO may be slower, and a bare percentage would read as a loss.
 * @param {Finding} finding
 * @param {string | null} metric
 */
function outcome({ kind, won_on: wonOn, gain_pct: percent }, metric) {
  if (wonOn !== 'slo') return percent !== null && h('strong', { class: kind === 'win' ? 'num won' : 'num muted' }, gain(percent));
  const size = percent !== null && `${percent < 0 ? 'at a cost of' : 'and gained'} ${Math.abs(percent).toFixed(1)}%${metric ? ` in ${metricName(metric)}` : ''}`;
  return h('div', { class: 'met' }, h('strong', { class: 'won' }, 'Met the SLO'), size && h('small', {}, size));
}

/**
 * @param {Finding} finding
 * @param {string | null} metric
 */
const findingRow = (finding, metric) => h('li', {},
  badge(...(KINDS.get(finding.kind) ?? ['idle', capital(plain(finding.kind))])),
  h('div', {}, h('code', {}, finding.change), finding.reason && h('small', {}, finding.reason)),
  outcome(finding, metric));

/** @param {Recipe} recipe */
function recipeCard(recipe) {
  const { key, findings, session } = recipe;
  const [title, notable] = [key.model ?? key.architecture ?? 'Unknown model', findings.filter(({ kind }) => kind !== 'trial')];
  const about = [
    key.model && key.architecture,
    [key.engine, key.engine_version].filter(Boolean).join(' '),
    key.gpus ? `${key.gpus} × ${key.hardware ?? 'GPU'}` : key.hardware,
    key.workload,
    key.metric && metricName(key.metric),
  ];
  const trials = findings.length - notable.length;
  return h('section', { key: recipe.id, class: 'card', 'aria-label': title },
    h('header', {}, h('div', { class: 'row' }, h('h2', {}, title), simulatedTag(recipe)), h('p', { class: 'muted' }, about.filter(Boolean).join(' · '))),
    notable.length > 0 && h('ul', { class: 'findings' }, notable.sort((a, b) => rank(a) - rank(b)).map((finding) => findingRow(finding, key.metric))),
    recipe.profile?.length ? shareBars(recipe.profile) : null,
    h('small', { class: 'foot' }, trials > 0 && `${count(trials, notable.length ? 'other variant' : 'variant')} · `, timeAgo(recipe.created_at),
      session && [' · ', h('a', { href: sessionUrl(session) }, 'Open its session')]));
}

const pages = pager('pages', 'Show more', { first: 1, step: 1 });

/** @param {{items: Recipe[], hasMore: boolean}} recipes */
const view = ({ items, hasMore }) => [
  h('div', {}, pageHead('Recipes'), h('p', { class: 'muted' }, 'A recipe records what won and what failed in one session. A later session on a similar setup tries those wins first.')),
  h('div', { class: 'filters', role: 'search' }, searchBox('q', 'Search by any part of a model, engine, GPU or flag', { pages: '' })),
  items.length
    ? h('div', { class: 'stack' }, items.map(recipeCard))
    : h('div', { class: 'card' }, param('q').trim() ? empty('No recipe matches.', 'Try fewer words.') : empty('There are no recipes yet.', 'Each session saves one when it finishes.')),
  hasMore && h('div', { class: 'more' }, pages.button()),
];

/** @param {Visit} visit */
export function recipesPage(visit) {
  setTitle('Recipes');
  return livePage(visit, {
    seconds: 60,
    question: () => params('q', 'pages'),
    load: (signal) => getPages('/recipes', { ...params('q'), limit: '20' }, pages.shown(), signal),
    view,
  });
}
