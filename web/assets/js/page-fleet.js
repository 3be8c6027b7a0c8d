// The nodes, what runs on them, and what waits for them.

/** @import {Agent, Session, Visit} from './types.js' */

import { actionButton } from './action.js';
import { getPages, post } from './api.js';
import { h } from './dom.js';
import { count, duration, memory, sentence, whole } from './format.js';
import { livePage } from './page.js';
import { mayDrain } from './roles.js';
import { sessionUrl } from './routes.js';
import { runningJob } from './session-health.js';
import { table } from './table.js';
import { badge, card, empty, icon, labelTags, meter, notice, pageHead, setTitle, stat, timeAgo } from './widgets.js';
import { agentState } from './words.js';

/** @param {Agent} agent */
const gpusInUse = ({ blocks }) => blocks.reduce((sum, block) => sum + block.gpus, 0);

/** @param {Agent} agent */
const needsAttention = ({ state, quarantined }) => ['quarantined', 'unfit', 'away'].includes(state) || Object.keys(quarantined).length > 0;

/**
 * @param {Agent[]} agents
 * @param {Session[]} waiting
 */
function totals(agents, waiting) {
  const present = agents.filter(({ state }) => state !== 'away');
  const [used, all] = [gpusInUse, (/** @type {Agent} */ agent) => agent.node.gpus.length].map((of) => present.reduce((sum, agent) => sum + of(agent), 0));
  return h('div', { class: 'card stats' },
    stat('Nodes connected', `${whole(present.length)} of ${whole(agents.length)}`),
    stat('GPUs in use', `${whole(used)} of ${whole(all)}`),
    stat('Sessions waiting', whole(waiting.length)),
    stat('Nodes with faults', whole(agents.filter(needsAttention).length)));
}

/** @param {Agent} agent */
function gpus(agent) {
  const { node, quarantined } = agent;
  if (!node.gpus.length) return node.cpu && h('p', { class: 'muted' }, 'No GPUs');
  const models = Map.groupBy(node.gpus, (gpu) => `${gpu.model}, ${memory(gpu.memory_mib)}`);
  return [
    [...models].map(([model, own]) => h('div', {}, h('p', {}, `${own.length} × ${model}`),
      h('ul', { class: 'gpus', 'aria-label': 'GPUs' }, own.map(({ index }) => h('li', { class: index in quarantined && 'out' }, index in quarantined && icon('bad'), index))))),
    h('div', {}, meter('GPUs in use', gpusInUse(agent) / node.gpus.length), h('small', {}, `${gpusInUse(agent)} of ${node.gpus.length} in use`)),
    Object.entries(quarantined).map(([index, why]) => notice('bad', `GPU ${index} ${why}`)),
  ];
}

/**
 * Drain keeps its place and Return has another, so that no second click or key undoes the first.
 * @param {Agent} agent
 * @param {boolean} maySteer
 */
function agentCard(agent, maySteer) {
  const { node, state, drained, blocks, reason, seconds_left: left, silent_seconds: silent } = agent;
  /** @param {string} action */
  const steer = (action) => () => post(`/agents/${encodeURIComponent(node.name)}/${action}`);
  const mayReturn = maySteer && (drained || state === 'quarantined' || Object.keys(agent.quarantined).length > 0);
  const why = reason ? sentence(reason) : drained && 'It is drained, and takes no work.';
  return h('section', { key: agent.id, class: 'card', 'aria-label': node.name },
    h('div', { class: 'row' }, h('h2', {}, node.name),
      state !== 'draining' && badge(...agentState(state)),
      (drained || state === 'draining') && badge('pause', drained && !blocks.length ? 'Drained' : 'Draining'),
      maySteer && h('div', { class: 'actions' }, actionButton('Drain', { failure: `Draining ${node.name} failed`, isOff: drained }, steer('drain')))),
    why && notice(needsAttention(agent) ? 'warn' : 'info', why),
    mayReturn && h('div', { class: 'return' }, actionButton('Return to service', { failure: `Returning ${node.name} to service failed` }, steer('resume'))),
    gpus(agent),
    blocks.map(({ session, session_name: name, gpus: held, exclusive, job }) => h('div', { class: 'block' },
      h('p', {}, h('a', { class: 'name', href: sessionUrl(session) }, name), h('span', { class: 'muted' }, ` on ${count(held, 'GPU')}${exclusive ? ', with the node to itself' : ''}`)),
      job && runningJob(session, job))),
    h('small', { class: 'foot' },
      [node.cpu && `${node.cpu}, ${count(node.cores, 'core')}`, node.driver && `driver ${node.driver}`, node.agent_version && `agent ${node.agent_version}`,
        node.address && `reached at ${node.address}`,
        silent === null ? 'not seen since the server started' : `last seen ${duration(Math.round(silent))} ago`,
        left !== null && `leaves in ${duration(left)}`].filter(Boolean).join(' · '),
      labelTags(node.labels)));
}

/** @param {Session[]} waiting */
function queueCard(waiting) {
  return card('Queue', 'Sessions that are waiting for a node. Higher priorities go first, then older sessions.', !waiting.length ? empty('Nothing is waiting.') : table([
    { title: 'Session', look: 'wide', cell: (session) => h('a', { class: 'name', href: sessionUrl(session.id) }, session.name) },
    { title: 'Why', look: 'wide', cell: (session) => sentence(session.waiting_reason ?? session.status) },
    { title: 'Priority', look: 'num', cell: (session) => session.priority },
    { title: 'Submitted', look: 'short', cell: (session) => [timeAgo(session.created_at), h('small', {}, session.submitted_by)] },
  ], waiting, (session) => session.id));
}

/** @param {AbortSignal} signal */
async function load(signal) {
  /** @param {string} status */
  const sessionsThatAre = async (status) => /** @type {Session[]} */ ((await getPages('/sessions', { status, limit: '100' }, 10, signal)).items);
  const [listed, queued, running] = await Promise.all([getPages('/agents', { limit: '1000' }, Infinity, signal), sessionsThatAre('queued'), sessionsThatAre('running')]);
  return {
    agents: /** @type {Agent[]} */ (listed.items).sort((a, b) => a.node.name.localeCompare(b.node.name, 'en', { numeric: true })),
    waiting: [...queued, ...running.filter((session) => session.waiting_reason)].sort((a, b) => b.priority - a.priority || a.id.localeCompare(b.id)),
  };
}

/** @param {Visit} visit */
export function fleetPage(visit) {
  setTitle('Fleet');
  return livePage(visit, {
    seconds: 2,
    load,
    view: ({ agents, waiting }) => [
      pageHead('Fleet'),
      totals(agents, waiting),
      agents.length
        ? h('div', { class: 'tiles' }, agents.map((agent) => agentCard(agent, mayDrain(visit.caller))))
        : h('div', { class: 'card' }, empty('No agent has connected.', 'On each node, run ', h('code', {}, `warmlap agent --server ${location.origin}`))),
      queueCard(waiting),
    ],
  });
}
