// The keys of a spec that the form has a field for.

/**
 * @typedef {object} Field
 * @property {string} path
 * @property {string} label
 * @property {string} [placeholder]
 * @property {string} [hint]
 * @property {number} [rows] For text of several lines.
 * @property {boolean} [isOfAFile] It is about a launch file, which stands in place of the command.
 * @property {[value: string, text: string][]} [options]
 * @property {(text: string) => unknown} write Into the spec. A blank field is left out, so the server's default holds.
 * @property {(value: any) => string} read
 */

import { capital } from './format.js';
import { metricName } from './metrics.js';

const OBJECTIVES = [
  'output_throughput', 'output_throughput_per_gpu', 'total_token_throughput', 'request_throughput', 'cost_per_million_tokens',
  'median_tpot_ms', 'p99_tpot_ms', 'median_ttft_ms', 'p99_ttft_ms', 'median_e2el_ms', 'p99_e2el_ms',
];

/** @type {Pick<Field, 'read' | 'write'>} */
const TEXT = { write: (text) => text.trim(), read: String };

/**
 * Anything but a number, such as `8k`, is the server's to read.
 * @param {string} text
 */
const amount = (text) => (/^\s*\d+(\.\d+)?\s*$/.test(text) ? Number(text) : text.trim());

const AMOUNT = { write: amount, read: String };

/** @type {Field[]} */
export const FIELDS = [
  {
    path: 'command', label: 'Command', rows: 5, placeholder: 'vllm serve Qwen/Qwen3-32B -tp 2', write: (text) => text, read: String,
    hint: 'Paste it as you would run it, with its variables and line breaks. No shell runs it.',
  },
  {
    path: 'from.text', label: 'Launch file', rows: 8, isOfAFile: true, write: (text) => text, read: String,
    hint: 'A Compose file, a manifest, a systemd unit or a script. The winner comes back as a patch to it.',
  },
  { ...TEXT, path: 'from.name', label: 'Saved as', isOfAFile: true, placeholder: 'compose.yaml', hint: 'The file’s name in the patch.' },
  { ...TEXT, path: 'service', label: 'Service', isOfAFile: true, placeholder: 'The only engine' },
  { path: 'from.beside', label: 'Its .env', rows: 2, isOfAFile: true, write: (text) => ({ '.env': text }), read: (files) => String(files['.env']) },
  { ...AMOUNT, path: 'workload.isl', label: 'Input tokens', placeholder: '1024' },
  { ...AMOUNT, path: 'workload.osl', label: 'Output tokens', placeholder: '256' },
  { ...AMOUNT, path: 'workload.concurrency', label: 'Concurrency', placeholder: '32' },
  { ...AMOUNT, path: 'workload.turns', label: 'Turns', placeholder: '1', hint: 'Per conversation, such as 4 or 2-8.' },
  { ...TEXT, path: 'workload.think_time', label: 'Time between turns', placeholder: '0s' },
  {
    ...TEXT, path: 'objective.metric', label: 'Objective', hint: 'The default is throughput, or latency if the rate is fixed.',
    options: ['', ...OBJECTIVES].map((objective) => [objective, capital(metricName(objective)) || 'Default']),
  },
  { ...AMOUNT, path: 'objective.slo.p99_ttft_ms', label: 'p99 TTFT at most (ms)', placeholder: 'No limit' },
  { ...AMOUNT, path: 'objective.slo.p99_tpot_ms', label: 'p99 TPOT at most (ms)', placeholder: 'No limit' },
  {
    path: 'objective.levels', label: 'Load levels', placeholder: '4 64', hint: 'Concurrencies at which a winner must keep up.',
    write: (text) => text.trim().split(/,?\s+/).map(amount), read: (levels) => levels.join(' '),
  },
  { ...AMOUNT, path: 'capacity.rate', label: 'Target rate (req/s)', placeholder: 'Not sized', hint: 'Sizes a fleet for this rate. Needs a TTFT or TPOT limit.' },
  { ...AMOUNT, path: 'capacity.gpu_hour_cost', label: '$ per GPU hour', placeholder: 'Not priced' },
  { ...TEXT, path: 'budget.time', label: 'Time budget', placeholder: '2h' },
  { ...AMOUNT, path: 'budget.boots', label: 'Boot limit', placeholder: 'No limit' },
  { ...TEXT, path: 'placement.gpu', label: 'GPU model', placeholder: 'Any' },
  { ...TEXT, path: 'name', label: 'Name', placeholder: 'The model’s name' },
  {
    path: 'variants', label: 'Variants', rows: 2, placeholder: '--kv-cache-dtype fp8',
    hint: 'Flags to add, one variant on each line. Leave it empty to search the flags that warmlap knows for this engine.',
    write: (text) => text.split('\n').filter((row) => row.trim()).map((add) => ({ add })),
    read: (variants) => variants.map((/** @type {{add: string}} */ { add }) => add).join('\n'),
  },
];
