// Where the time went: a lane for each node, and a bar for each stage of each job.

/** @import {Series} from './chart-marks.js' */
/** @import {Drawing, Spot} from './chart.js' */
/** @import {Job, JobLink, Report, Session} from './types.js' */
/** @typedef {{number: number, node: string, gpus?: string, start: number, end: number, stages: [string, number][], endMark?: Series, describe: () => string[]}} Bar */

import { bottomAxis, marks } from './chart-marks.js';
import { svg } from './dom.js';
import { duration } from './format.js';
import { endOf, jobName, stagesOf } from './jobs.js';
import { stageName } from './words.js';

const [LANE, NAME] = [30, 20];

/**
 * Stages differ in height as well as in colour.
 * @type {(Series & {height: number})[]}
 */
const STAGES = [
  { label: 'Build', shape: 'thin', look: 'build', height: 5 },
  { label: 'Boot', shape: 'thin', look: 'boot', height: 8 },
  { label: 'Untimed round', shape: 'medium', look: 'warmup', height: 13 },
  { label: 'Accuracy check', shape: 'medium', look: 'eval', height: 17 },
  { label: 'Timed round', shape: 'block', look: 'timed', height: 22 },
  { label: 'Other', shape: 'thin', look: 'other', height: 3 },
];
/** @type {Series} */
const FAILED = { label: 'Failed', shape: 'cross', look: 'failed' };
/** @type {Series} */
const RUNNING = { label: 'Running now', shape: 'circle', look: 'trial hollow' };
/** @type {Series} */
const BETWEEN = { label: 'Waiting, or not reported yet', shape: 'line', look: 'baseline dashed' };

/**
 * @param {Job} job
 * @param {Report} report
 * @returns {Bar}
 */
function endedBar(job, report) {
  const stages = stagesOf(job, report.measurement_mode);
  const times = () => stages.filter(([, seconds]) => seconds >= 0.05).map(([stage, seconds]) => `${stageName(stage)} ${duration(seconds)}`);
  return {
    number: job.number, node: job.node ?? '', gpus: String(job.gpus), start: job.start_seconds, end: endOf(job), stages,
    endMark: job.cause ? FAILED : undefined,
    describe: () => [jobName(report, job), `Job ${job.number} · ${job.phase}`, times().join(' · '), job.cause ?? ''],
  };
}

/**
 * A job that spans nodes holds all of them.
 * @param {Bar} bar
 * @param {(string | null)[]} [nodes]
 */
const onEachNode = (bar, nodes = []) => [...new Set([bar.node, ...nodes.map((node) => node ?? bar.node)])].map((node) => ({ ...bar, node }));

/**
 * The server tells only the stage that a running job is in.
 * @param {Session} session
 * @returns {Bar[]}
 */
function runningBars({ jobs, spent: { run_seconds: now } }) {
  return jobs.flatMap(({ number, name, node, nodes, stage, stage_seconds: seconds, detail }) => onEachNode({
    number, node, start: Math.max(0, now - seconds), end: now, stages: [[stage, Math.min(now, seconds)]], endMark: RUNNING,
    describe: () => [name, `Job ${number} · ${stageName(stage)}`, detail],
  }, nodes));
}

/**
 * The run clock stops while the server is down, and a job does not. So one that outlasted an outage would overlap the
 * next on its GPUs, which is moved to begin after it.
 * @param {Bar[]} bars Of one node.
 */
function inTurn(bars) {
  /** @type {Map<string, number>} */
  const busyUntil = new Map();
  let delay = 0;
  return bars.toSorted((a, b) => a.number - b.number).map((bar) => {
    if (bar.gpus) delay = Math.max(0, (busyUntil.get(bar.gpus) ?? 0) - bar.start);
    if (bar.gpus) busyUntil.set(bar.gpus, bar.end + delay);
    return { ...bar, start: bar.start + delay, end: bar.end + delay };
  });
}

/**
 * Jobs that shared a node at the same time get a lane each.
 * @param {Bar[]} bars In the order that they began.
 */
function packLanes(bars) {
  /** @type {Bar[][]} */
  const lanes = [];
  /** @param {number} seconds */
  const freeLane = (seconds) => lanes.find((lane) => lane.at(-1)?.endMark !== RUNNING && lane[lane.length - 1].end <= seconds);
  for (const bar of bars) {
    // The agent times the stages and the server the starts, so neighbours may seem to overlap a little.
    const lane = freeLane(bar.start) ?? freeLane(bar.start + 0.25 + 0.02 * (bar.end - bar.start));
    if (lane) lane.push(bar);
    else lanes.push([bar]);
  }
  return lanes;
}

/**
 * @param {Report} report
 * @param {{session?: Session, latest: number, jobLink: JobLink}} view `latest` is how many jobs to show.
 * @param {number} width
 * @returns {Drawing | string}
 */
export function drawTimeline(report, { session, latest, jobLink }, width) {
  const ended = report.evidence.jobs.flatMap((job) => onEachNode(endedBar(job, report), job.processes?.map(({ node }) => node)));
  const running = session ? runningBars(session).filter(({ number }) => ended.every((bar) => bar.number !== number)) : [];
  const bars = [...Map.groupBy([...ended, ...running], ({ node }) => node).values()].flatMap(inTurn).sort((a, b) => a.start - b.start).slice(-latest);
  if (!bars.length) return 'Nothing has booted.';

  let bottom = 0;
  const nodes = [...Map.groupBy(bars, ({ node }) => node)].sort(([a], [b]) => a.localeCompare(b)).map(([name, own]) => {
    const [top, lanes] = [bottom, packLanes(own)];
    bottom += NAME + lanes.length * LANE + 4;
    return { name, top, placed: lanes.flatMap((lane, at) => lane.map((bar, place) => ({ ...bar, follows: lane[place - 1]?.end ?? bar.start, y: top + NAME + (at + 0.5) * LANE }))) };
  });
  const [start, end] = [bars.length < latest ? 0 : bars[0].start, bars.reduce((last, bar) => Math.max(last, bar.end), 1)];
  const axis = bottomAxis({ title: 'Session time', domain: [start, end], isTime: true }, [8, width - 14], 0, bottom);

  const [placed, paths] = [nodes.flatMap((node) => node.placed), STAGES.map(() => '')];
  for (const bar of placed) {
    let clock = bar.start;
    for (const [stage, seconds] of bar.stages) {
      const kind = STAGES.findIndex(({ look }) => look === stage || look === 'other');
      const { height } = STAGES[kind];
      paths[kind] += `M${axis.at(clock)} ${bar.y - height / 2}H${axis.at(clock + seconds)}v${height}H${axis.at(clock)}z`;
      clock += seconds;
    }
  }
  const roomy = placed.filter((bar) => axis.at(bar.end) - axis.at(bar.start) > 24);
  const gaps = placed.filter((bar) => axis.at(bar.start) - axis.at(bar.follows) > 6);
  const endMarks = [FAILED, RUNNING].filter((series) => placed.some((bar) => bar.endMark === series));
  /** @type {Spot[]} */
  const spots = placed.map(({ start: from, end: to, y, describe, number }) =>
    ({ x: axis.at((from + to) / 2), y, reach: (axis.at(to) - axis.at(from)) / 2, describe, href: jobLink(number) }));
  const content = [
    axis.content,
    nodes.map(({ name, top }) => svg('text', { class: 'label', x: 8, y: top + 13 }, name)),
    svg('path', { class: `mark line ${BETWEEN.look}`, d: gaps.map((bar) => `M${axis.at(bar.follows)} ${bar.y}H${axis.at(bar.start)}`).join('') }),
    STAGES.map(({ look }, kind) => svg('path', { class: `mark ${look}`, d: paths[kind] })),
    svg('path', { class: 'seam', d: roomy.map((bar) => `M${axis.at(bar.end)} ${bar.y - LANE / 2}v${LANE}`).join('') }),
    roomy.map((bar) => svg('text', { class: 'job-number', x: axis.at(bar.start) + 2, y: bar.y - 6 }, bar.number)),
    endMarks.map((series) => marks(series, placed.filter((bar) => bar.endMark === series).map((bar) => ({ x: axis.at(bar.end), y: bar.y })))),
  ];
  const stages = STAGES.filter(({ look }, kind) => look !== 'build' || paths[kind]);
  return { height: bottom + 40, content, spots, legend: [...stages, ...(gaps.length ? [BETWEEN] : []), ...endMarks] };
}
