// Whether a launch can replace the baseline, and at what cost: its checks, its side effects, the SLOs and the trade-offs.

/** @import {Column} from './table.js' */
/** @import {Entry, Report, Slo, SloValue, TradeOff} from './types.js' */
/** @import {Tone} from './widgets.js' */
/** @typedef {[tone: Tone, claim: string, detail: string]} Ground */

import { h } from './dom.js';
import { NOTHING, capital, count, estimate, gain, interval, plain, sentence } from './format.js';
import { isLatency, metricName, metricValue, sloText } from './metrics.js';
import { table } from './table.js';
import { card, icon } from './widgets.js';

/** Checks and abilities, as what the candidate must be shown to do. */
const DEMANDS = new Map([
  ['same_work', 'process as many tokens'],
  ['streaming', 'stream steadily'],
  ['slo', 'meet the SLOs'],
  ['good_requests', 'serve requests within the SLOs'],
  ['slo_margin', 'clear the SLOs beyond noise'],
  ['no_worse', 'keep its latency tails in bounds'],
  ['real_work', 'owe its gain to real work'],
  ['drop_in', 'do all that the baseline can'],
  ['context', 'serve long prompts'],
  ['tools', 'make tool calls'],
  ['json', 'follow a JSON schema'],
  ['levels', 'hold at every load level'],
  ['load', 'serve every load that the baseline serves'],
]);

/**
 * A ground for each result, the worst first.
 * @param {Entry} candidate
 * @param {Tone} pending
 * @returns {Ground[]}
 */
export function checkGrounds({ checks = {}, drop_in: abilities = {} }, pending) {
  const toldElsewhere = ['accuracy', 'harmless', Object.keys(abilities).length > 0 && 'drop_in'];
  const all = Object.entries({ ...checks, ...abilities }).filter(([name]) => !toldElsewhere.includes(name));
  const byResult = Map.groupBy(all, ([, result]) => (result === 'held' || result === 'failed' ? result : 'not_shown'));
  /** @type {['failed' | 'not_shown' | 'held', Tone, string, string][]} */
  const kinds = [['failed', 'bad', 'failed', 'It fails to'], ['not_shown', pending, 'not confirmed', 'It is not shown to'], ['held', 'good', 'passed', 'It is shown to']];
  return kinds.flatMap(([result, tone, claim, lead]) => {
    const demands = byResult.get(result)?.map(([name]) => DEMANDS.get(name) ?? `pass “${plain(name)}”`);
    return demands ? [[tone, `${count(demands.length, 'check')} ${claim}`, `${lead} ${demands.join(', ')}`]] : [];
  });
}

/**
 * @param {Report} report
 * @returns {Ground[]}
 */
export function sideEffectGrounds({ side_effects: effects = [] }) {
  // More than a few intervals in a row cannot be read.
  const hasRoom = effects.length <= 3;
  const each = effects.map(({ metric, change_pct: change, ci95_pct: bounds }) => `${capital(metricName(metric))} ${gain(change)}${bounds && hasRoom ? ` (${interval(bounds)})` : ''}`);
  return each.length ? [['warn', `${count(each.length, 'other metric')} got worse`, each.join(', ')]] : [];
}

/**
 * @param {string} metric
 * @param {SloValue | null} measured
 */
function standing(metric, measured) {
  if (!measured) return NOTHING;
  const { value, margin_pct: margin, requests } = measured;
  if (margin === null) return 'Not measurable';
  return [
    // A mean within the bound gets no tick, since it may be there by noise.
    margin < 0 && [icon('bad'), ' '], metricValue(metric, value),
    h('small', {}, margin < 0 ? `Misses by ${(-margin).toFixed(1)}%` : `${margin.toFixed(1)}% to spare`),
    isLatency(metric) && requests !== null && h('small', {}, `${count(Math.round(requests), 'request')} per round`),
  ];
}

/** @param {Report} report */
export function sloCard({ slos = [], metric: objective, candidate }) {
  if (!slos.some((slo) => slo.baseline)) return null;
  const other = slos[0].candidate?.name;
  /** @type {Column<Slo>[]} */
  const columns = [
    { title: 'SLO', cell: ({ metric, bound }) => capital(sloText(metric, bound)) },
    { title: 'Baseline', look: 'num', cell: (slo) => standing(slo.metric, slo.baseline) },
  ];
  if (other) columns.push({ title: other === candidate?.name ? 'Candidate' : 'Nearest variant', look: 'num', cell: (slo) => standing(slo.metric, slo.candidate) });
  const hint = [
    'Each value is a mean over the validation pairs, if there were any.',
    other && other !== candidate?.name && `Of all that was tried, ${other} came nearest.`,
    objective === 'request_goodput' && 'Goodput checks each request against the limits, so a percentile can still be over its limit.',
  ];
  return card('SLOs', hint.filter(Boolean).join(' '), table(columns, slos));
}

/** @param {Report} report */
export function tradeOffCard({ trade_offs: tradeOffs = [] }) {
  /** @param {TradeOff} tradeOff */
  const item = ({ name, gain_pct: percent, validated, cost, accept_with: setting }) => h('li', {}, icon('warn'), h('div', {},
    h('strong', {}, `${name}: ${(validated ? gain : estimate)(percent)}`), validated ? ' on fresh boots' : ', which is only the search’s estimate',
    h('small', {}, sentence(cost)),
    h('small', {}, 'To accept that, add ', h('code', {}, `--set ${setting}`))));
  return tradeOffs.length > 0 && card('Trade-offs', 'These variants are faster than the best launch, but a check held them back.', h('ul', { class: 'grounds' }, tradeOffs.map(item)));
}
