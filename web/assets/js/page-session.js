// One session, live.

/** @import {Caller, Report, Session, SessionEvent, Visit} from './types.js' */

import { get, hasStatus } from './api.js';
import { h } from './dom.js';
import { gain } from './format.js';
import { poll, rest } from './live.js';
import { screen } from './page.js';
import { memo } from './patch.js';
import { reportView } from './report-view.js';
import { jobUrl, submitterUrl } from './routes.js';
import { sessionActions } from './session-actions.js';
import { activityCard } from './session-activity.js';
import { healthPanel } from './session-health.js';
import { followSession } from './session-stream.js';
import { downloadButton } from './take-home.js';
import { badge, errorNotice, labelTags, loading, pageHead, setTitle, simulatedTag, timeAgo } from './widgets.js';
import { kindName, statusTerm } from './words.js';

/** A report costs the server more the longer the session is, so the page asks for one at most this share of the time. */
const REPORT_DUTY = 0.2;

/**
 * @param {Session} session
 * @param {Caller} caller
 * @param {Report} [report]
 */
function heading(session, caller, report) {
  const { name, verdict, gain_pct: percent, submitted_by: by, priority } = session;
  const status = statusTerm(session);
  setTitle(`${verdict === 'validated_win' && percent !== null && percent > 0 ? `${gain(percent)} · ` : ''}${status[1]} · ${name}`);
  return h('div', {},
    pageHead(name, badge(...status), simulatedTag(session), h('div', { class: 'actions' },
      sessionActions(session, caller),
      report && !(caller.embedded && session.status === 'finished') && downloadButton(session, report),
      !caller.embedded && h('a', { class: 'button', href: `#/compare?a=${session.id}` }, 'Compare'))),
    h('p', { class: 'muted' }, [kindName(session), session.engine, session.model, priority && `priority ${priority}`].filter(Boolean).join(' · '),
      ' · by ', h('a', { href: submitterUrl(by) }, by), ', ', timeAgo(session.created_at), labelTags(session.labels)));
}

/** @param {Visit} visit */
export async function sessionPage(visit) {
  const { captured: [wanted], caller, signal } = visit;
  /** @type {Session | undefined} */
  let known;
  await poll(0, signal, async (current) => {
    known = await get(`/sessions/${wanted}`, current);
    return 'done';
  }).ended;
  if (!known || signal.aborted) return;

  let session = known;
  // The address may hold only the start of an id, which a later session could make ambiguous.
  const { id } = session;
  history.replaceState(history.state, '', location.hash.replace(`/sessions/${wanted}`, `/sessions/${id}`));
  /** @type {SessionEvent[]} */
  const events = [];
  /** @type {{revision: number, report?: Report, refusal?: unknown} | undefined} */
  let reported;
  /** Aborted to fetch the last report at once, since the server of a `tune` is about to go. */
  let throttle = new AbortController();

  const { drawNews } = screen(visit, () => {
    const activity = memo('activity', [events.length, location.hash], () => activityCard(events));
    const { report, refusal } = reported ?? {};
    const health = healthPanel(session, report);
    return [
      heading(session, caller, report),
      report ? reportView(report, (number) => jobUrl(id, number), { session, health, activity }) : refusal ? [health, errorNotice(refusal), activity] : [loading(), health],
    ];
  });

  const reports = poll(30, signal, async (current, caughtUp) => {
    const [{ revision }, began] = [session, performance.now()];
    if (revision === reported?.revision) return;
    try {
      reported = { revision, report: await get(`/sessions/${id}/report`, current) };
    } catch (refusal) {
      if (!hasStatus(refusal, 409)) throw refusal;
      reported = { revision, refusal };
    }
    caughtUp();
    drawNews();
    throttle = new AbortController();
    const seconds = (performance.now() - began) / 1000 / REPORT_DUTY;
    if (session.status !== 'finished') await rest(Math.max(1, seconds), AbortSignal.any([current, throttle.signal]));
  });

  const follower = followSession(id, { signal, mustStream: caller.embedded }, (news, live) => {
    for (const event of news) events.push(event);
    // The session follows each batch of events, so thousands of them cost one drawing.
    if (!live) return;
    session = live;
    drawNews();
    if (live.status === 'finished') throttle.abort();
    if (live.revision !== reported?.revision) reports.refresh();
  });
  await Promise.all([follower.ended, reports.ended]);
}
