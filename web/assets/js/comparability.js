// Whether two sessions measured the same thing.

/** @import {Report, Session} from './types.js' */
/** @typedef {{session: Session, report: Report}} Side */

import { NOTHING, hardwareSummary, metricName, plain, workloadSummary } from './format.js';

/**
 * `mustMatch` marks what makes numbers incomparable. The rest is what one might set out to compare.
 * @type {{name: string, mustMatch: boolean, show: (side: Side) => string, identity?: (side: Side) => string}[]}
 */
const CONDITIONS = [
  { name: 'Model', mustMatch: true, show: ({ session }) => session.model ?? NOTHING },
  { name: 'Hardware', mustMatch: true, show: ({ report }) => hardwareSummary(report.evidence) },
  {
    name: 'Workload',
    mustMatch: true,
    show: ({ report }) => workloadSummary(report.evidence.workload),
    // An upload is the same wherever it came from.
    identity: ({ report }) => JSON.stringify(report.evidence.workload, (key, value) => (key === 'path' ? undefined : value)),
  },
  { name: 'Measurement mode', mustMatch: true, show: ({ report }) => plain(report.measurement_mode) },
  { name: 'Kind of numbers', mustMatch: true, show: ({ report }) => (report.simulated ? 'simulated' : 'real') },
  { name: 'Objective', mustMatch: false, show: ({ report }) => metricName(report.metric) },
  { name: 'Engine', mustMatch: false, show: ({ report: { evidence } }) => [evidence.engine, evidence.engine_version].filter(Boolean).join(' ') },
  { name: 'Node', mustMatch: false, show: ({ report }) => report.evidence.node?.name ?? NOTHING },
  { name: 'Driver', mustMatch: false, show: ({ report }) => report.evidence.node?.driver ?? NOTHING },
];

/**
 * @param {Side} a
 * @param {Side} b
 */
export const compareConditions = (a, b) =>
  CONDITIONS.map(({ name, mustMatch, show, identity = show }) => ({ name, mustMatch, a: show(a), b: show(b), differs: identity(a) !== identity(b) }));
