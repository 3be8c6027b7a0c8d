// What serving the wanted rate takes and costs.

/** @import {Column} from './table.js' */
/** @import {Report, Sizing} from './types.js' */
/** @typedef {Sizing & {role: string}} Arm */

import { h } from './dom.js';
import { NOTHING, count, money, number, sentence, whole } from './format.js';
import { table } from './table.js';
import { card, prose } from './widgets.js';

/** @param {Arm} arm */
function rateCell({ rate_per_replica: rate, rate_ci95: bounds, is_lower_bound: isLowerBound, boots }) {
  if (rate === null) return NOTHING;
  return [
    `${isLowerBound ? '≥ ' : ''}${number(rate)} req/s`,
    h('small', {}, bounds ? `95%: ${number(bounds[0])} to ${number(bounds[1])}, from ${count(boots, 'boot')}` : `No interval, from ${count(boots, 'boot')}`),
  ];
}

/** @param {Arm} arm */
const replicasCell = ({ replicas, safe_rate_per_replica: safe }) =>
  (replicas === null ? NOTHING : [whole(replicas), safe !== null && h('small', {}, `Sized at ${number(safe)} req/s each`)]);

/** @param {Report} report */
export function capacityCard({ capacity, verdict }) {
  if (!capacity) return null;
  const { rate, gpu_hour_cost: price, notes } = capacity;
  /** @type {Arm[]} */
  const arms = [{ ...capacity.baseline, role: 'Baseline' }];
  if (verdict === 'validated_win') arms.push({ ...capacity.best, role: 'Winner' });
  if (capacity.candidate) arms.push({ ...capacity.candidate, role: 'Candidate, which has not won' });
  /** @type {(Column<Arm> | false)[]} */
  const columns = [
    { title: 'Launch', look: 'wide', cell: ({ role, reason }) => [h('strong', {}, role), reason && h('small', {}, sentence(reason))] },
    { title: 'Rate per replica', look: 'num', cell: rateCell },
    rate !== null && { title: 'Replicas', look: 'num', cell: replicasCell },
    rate !== null && { title: 'GPUs', look: 'num', cell: ({ gpus }) => (gpus === null ? NOTHING : whole(gpus)) },
    rate !== null && price !== null && { title: 'Cost per hour', look: 'num', cell: (arm) => money(arm.cost_per_hour) },
    price !== null && { title: 'Cost per million output tokens', look: 'num', cell: (arm) => money(arm.cost_per_million_tokens) },
  ];
  return card('Capacity', `${rate === null ? 'The highest rate' : `What it takes to serve ${rate} req/s`} within the SLOs${price === null ? '' : `, at ${money(price)} per GPU hour`}.`,
    table(columns.filter((column) => column !== false), arms),
    notes.map((note) => h('small', {}, prose(note))));
}
