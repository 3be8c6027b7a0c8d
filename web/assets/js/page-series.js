// The series of builds that `watch` adds to: all of them, and one with its levels and its news.

/** @import {Column} from './table.js' */
/** @import {BuildSeries, Visit, WatchedBuild} from './types.js' */

import { actionButton } from './action.js';
import { param, params } from './address.js';
import { get, getPages } from './api.js';
import { drawLevels } from './chart-builds.js';
import { chartCard } from './chart.js';
import { choice, pager } from './controls.js';
import { h } from './dom.js';
import { NOTHING, count, gain, interval, sentence } from './format.js';
import { metricName, metricValue } from './metrics.js';
import { livePage } from './page.js';
import { seriesUrl, sessionUrl } from './routes.js';
import { sortableTable, table } from './table.js';
import { save } from './take-home.js';
import { badge, card, empty, pageHead, setTitle, simulatedTag, timeAgo } from './widgets.js';
import { buildTerm, isStep } from './words.js';

/** More than this, and the chart offers to show only the latest. */
const LEGIBLE_BUILDS = 30;

const pages = pager('pages', 'Show more', { first: 1, step: 1 });
const olderNews = pager('news-shown', 'Show older', { first: 5, step: 50 });

/** @type {Record<'judged' | 'result' | 'level', Column<WatchedBuild>>} */
const SHARED = {
  judged: { title: 'Judged', look: 'short', cell: ({ finished_at: at }) => (at ? timeAgo(at) : NOTHING) },
  result: { title: 'Result', cell: (build) => badge(...buildTerm(build)) },
  level: { title: 'Level', look: 'num', cell: (build) => gain(build.level_pct) },
};

/** @param {WatchedBuild} build */
const buildLink = ({ build, session }) => h('a', { href: sessionUrl(session) }, build);

/** @type {Column<WatchedBuild>[]} */
const SERIES_COLUMNS = [
  { title: 'Series', look: 'wide', cell: (build) => [h('a', { class: 'name', href: seriesUrl(build.series) }, build.series), simulatedTag(build), h('small', {}, metricName(build.metric))] },
  { title: 'Latest build', look: 'long', cell: buildLink },
  SHARED.judged,
  SHARED.result,
  SHARED.level,
];

/** @param {WatchedBuild} build */
const gainCell = ({ result, gain_pct: percent, gain_ci95_pct: bounds }) =>
  [isStep(result) ? h('strong', {}, gain(percent)) : h('span', { class: 'muted' }, gain(percent)), bounds && h('small', {}, interval(bounds))];

/** @type {Column<WatchedBuild>[]} */
const BUILD_COLUMNS = [
  { title: 'Build', look: 'wide', cell: buildLink },
  SHARED.judged,
  SHARED.result,
  { title: 'Compared with', look: 'long', cell: (build) => build.against ?? NOTHING },
  { title: 'Gain', look: 'num', cell: gainCell },
  SHARED.level,
  { title: 'Score', look: 'num', cell: (build) => metricValue(build.metric, build.score) },
];

/** @type {Column<WatchedBuild>} */
const SEGMENT = { title: 'Segment', look: 'num', cell: (build) => build.segment };

/** @param {Visit} visit */
export function allSeriesPage(visit) {
  setTitle('Series');
  return livePage(visit, {
    seconds: 15,
    question: () => params('pages'),
    /** @type {(signal: AbortSignal) => Promise<{items: WatchedBuild[], hasMore: boolean}>} */
    load: (signal) => getPages('/series', {}, pages.shown(), signal),
    view: ({ items, hasMore }) => [
      h('div', {}, pageHead('Series'), h('p', { class: 'muted' }, 'A series tracks an engine’s speed from build to build, such as one build each night.')),
      h('div', { class: 'card' },
        items.length
          ? table(SERIES_COLUMNS, items, (build) => build.series)
          : empty('There is no series yet.', 'Start one with ', h('code', {}, 'warmlap watch SPEC --series NAME --build ID'), ', and run that again for each new build.'),
        hasMore && h('div', { class: 'more' }, pages.button())),
    ],
  });
}

/** @param {WatchedBuild[]} builds */
function levelsCard(builds) {
  const latest = Number(param('latest')) || Infinity;
  return chartCard('Level', 'A build’s level is its gain over the first build of its segment. A new segment starts when the spec or the hardware changes.',
    (width) => drawLevels(builds.slice(-latest), width),
    builds.length > LEGIBLE_BUILDS && h('div', { class: 'corner' },
      choice('latest', 'Builds shown', [['', 'All builds'], ['100', 'Latest 100'], [String(LEGIBLE_BUILDS), `Latest ${LEGIBLE_BUILDS}`]])));
}

/** @param {WatchedBuild[]} segment The newest first. */
function newsCard(segment) {
  const news = segment.filter((build) => build.is_news);
  /** @param {WatchedBuild} build */
  const item = (build) => h('li', { key: build.session },
    badge(...buildTerm(build)),
    h('p', {}, 'At ', buildLink(build), h('small', {}, sentence(build.detail))),
    build.gain_pct !== null && h('strong', { class: 'num' }, gain(build.gain_pct)));
  return news.length > 0 && card('News', 'The builds at which the speed changed or the engine broke, in the latest segment.',
    h('ul', { class: 'findings' }, news.slice(0, olderNews.shown()).map(item)),
    news.length > olderNews.shown() && h('div', { class: 'more' }, olderNews.button()));
}

/**
 * @param {BuildSeries} series
 * @param {string} path
 */
function seriesView({ name, builds }, path) {
  const rows = builds.toReversed();
  const [last] = rows;
  const segment = rows.filter((build) => build.segment === last.segment);
  return [
    h('div', {},
      pageHead(name, badge(...buildTerm(last)), simulatedTag(last), h('div', { class: 'actions' },
        actionButton('Download summary', { failure: 'The download failed' }, () => save(`${path}?format=markdown`, `${name}.md`)))),
      h('p', { class: 'muted' }, [`${count(builds.length, 'build')}, judged by ${metricName(last.metric)}`, last.hardware, `the latest is ${last.build}`].filter(Boolean).join(' · '))),
    levelsCard(builds),
    newsCard(segment),
    card('Builds', 'A gain is confirmed only for a regression or an improvement. The score is the raw measurement, so a slower node lowers it too.',
      sortableTable('builds', { columns: segment.length < rows.length ? [...BUILD_COLUMNS, SEGMENT] : BUILD_COLUMNS, rows, keyOf: (build) => build.session })),
  ];
}

/** @param {Visit} visit */
export function seriesPage(visit) {
  const name = decodeURIComponent(visit.captured[0]);
  const path = `/series/${encodeURIComponent(name)}`;
  setTitle(name);
  return livePage(visit, {
    seconds: 15,
    load: (signal) => /** @type {Promise<BuildSeries>} */ (get(path, signal)),
    view: (series) => seriesView(series, path),
  });
}
