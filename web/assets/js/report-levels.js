// How the objective fares at each level of load.

/** @import {Report} from './types.js' */

import { whole } from './format.js';
import { forest } from './intervals.js';
import { metricName, metricValue } from './metrics.js';
import { card } from './widgets.js';

/** @param {Report} report */
export function levelsCard({ levels, metric, verdict }) {
  if (!levels?.length) return null;
  return card('Load levels', `The validated gain in ${metricName(metric)} at each level. The overall gain is their geometric mean.`,
    forest(levels.map(({ concurrency, baseline, candidate, gain_pct: gain, gain_ci95_pct: interval }) => ({
      label: `Concurrency ${whole(concurrency)}`,
      note: `${metricValue(metric, baseline)} → ${metricValue(metric, candidate)}`,
      look: interval && interval[1] < 0 ? 'failed' : verdict === 'validated_win' ? 'proof' : 'baseline',
      gain,
      interval,
    }))));
}
