// The entry point of `warmlap report --format html`: the session's page, from a report in the file itself.

/** @import {Report} from './types.js' */

import { h, replace } from './dom.js';
import { capital, plain } from './format.js';
import { reportView } from './report-view.js';
import { badge, pageHead, setTitle, simulatedTag } from './widgets.js';
import { statusTerm } from './words.js';

/** @type {Report} */
const report = JSON.parse(document.getElementById('report')?.textContent ?? '');
const view = reportView(() => undefined);
const ending = report.stop_reason ? `${capital(plain(report.stop_reason))}: ${report.stop_detail}` : 'The session had not finished when this was written.';

setTitle(report.name);
replace(/** @type {HTMLElement} */ (document.getElementById('main')),
  h('div', {}, pageHead(report.name, badge(...statusTerm(report)), simulatedTag(report)), h('p', { class: 'muted' }, `A warmlap report. ${ending}`)),
  view.node);
view.update(report);
