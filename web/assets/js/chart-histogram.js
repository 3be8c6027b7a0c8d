// How one latency was spread over a round's requests, beside the baseline's.

/** @import {Series} from './chart-marks.js' */
/** @import {Drawing} from './chart.js' */

import { line, plane } from './chart-marks.js';
import { svg } from './dom.js';
import { count, number, share } from './format.js';
import { extent } from './scale.js';

/**
 * @param {{title: string, own: number[], baseline: number[]}} latencies
 * @param {number} width
 * @returns {Drawing | string}
 */
export function drawHistogram({ title, own, baseline }, width) {
  if (!own.length) return `No request has a ${title}.`;
  const [height, domain] = [190, extent([...own, ...baseline], 0.03)];
  const bins = Math.min(40, Math.max(16, Math.round(2 * Math.sqrt(own.length))));
  const [ownShares, baselineShares] = [own, baseline].map((values) => {
    const byBin = Map.groupBy(values, (value) => Math.min(bins - 1, Math.floor(((value - domain[0]) / (domain[1] - domain[0])) * bins)));
    return Array.from({ length: bins }, (_, bin) => (byBin.get(bin)?.length ?? 0) / (values.length || 1));
  });
  const { x, y, axes } = plane(width, height, { title: `${title} (ms)`, domain },
    { title: 'Requests (%)', domain: [0, 108 * Math.max(...ownShares, ...baselineShares)] });
  /** @param {number} bin */
  const edge = (bin) => domain[0] + ((domain[1] - domain[0]) * bin) / bins;

  const bars = ownShares.map((part, bin) => `M${x(edge(bin)) + 0.5} ${y(0)}V${y(part * 100)}H${x(edge(bin + 1)) - 0.5}V${y(0)}z`);
  const steps = baselineShares.flatMap((part, bin) => [bin, bin + 1].map((side) => ({ x: x(edge(side)), y: y(part * 100) })));
  const outline = [{ x: x(domain[0]), y: y(0) }, ...steps, { x: x(domain[1]), y: y(0) }];
  const spots = ownShares.map((part, bin) => ({
    x: x(edge(bin + 0.5)),
    y: y(Math.max(part, baselineShares[bin]) * 100),
    describe: () => [
      `${number(edge(bin))} to ${number(edge(bin + 1))} ms`,
      `${count(Math.round(part * own.length), 'request')}, ${share(part)}`,
      baseline.length ? `Baseline: ${share(baselineShares[bin])}` : '',
    ],
  })).filter((_, bin) => ownShares[bin] || baselineShares[bin]);
  /** @type {Series[]} */
  const legend = [{ label: 'This boot', shape: 'block', look: 'timed' }];
  if (baseline.length) legend.push({ label: 'Baseline', shape: 'line', look: 'baseline' });
  return { height, spots, legend, content: [axes, svg('path', { class: 'mark timed', d: bars.join('') }), baseline.length > 0 && line('baseline filled', outline)] };
}
