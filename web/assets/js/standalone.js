// The entry point of `warmlap report --format html`: the session's page, from a report in the file itself.

/** @import {Report} from './types.js' */

import { onParams } from './address.js';
import { h } from './dom.js';
import { fullDate } from './format.js';
import { patch } from './patch.js';
import { reportView } from './report-view.js';
import { badge, pageHead, setTitle, simulatedTag } from './widgets.js';
import { kindName, statusTerm, stopName } from './words.js';

/** @type {Report} */
const report = JSON.parse(document.getElementById('report')?.textContent ?? '');
const ending = report.stop_reason ? `The session ended: ${report.stop_detail ?? stopName(report.stop_reason)}.` : 'The session had not finished when this was written.';
const at = report.finished_at ?? report.created_at;

const draw = () => patch(/** @type {HTMLElement} */ (document.getElementById('main')),
  h('div', {},
    pageHead(report.name, badge(...statusTerm(report)), simulatedTag(report)),
    h('p', {}, [kindName({ kind: report.kind, series: report.evidence.spec.watching?.series }), report.evidence.engine, report.model].filter(Boolean).join(' · '),
      at && [report.finished_at ? ' · finished ' : ' · submitted ', h('time', { datetime: at }, fullDate(at))]),
    h('p', { class: 'muted' }, `A warmlap report. ${ending}`)),
  reportView(report, () => undefined));

setTitle(report.name);
onParams(draw);
addEventListener('hashchange', draw);
draw();
