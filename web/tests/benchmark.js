// How long a session with 1,000 trials takes to show: WARMLAP_BINARY=target/release/warmlap node web/tests/benchmark.js
//
// The report of a real simulated session is enlarged and served by a proxy, so this leaves out the server's time
// to build it. Each run is a page load in a fresh context, timed until every chart has been painted.

import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { cpus, loadavg } from 'node:os';

import { launchBrowser } from './browser.js';
import { Lab, winningSpec } from './lab.js';

const [TRIALS, RUNS, NODES, JOB_SECONDS, CHARTS] = [1000, 9, 4, 240, 4];

function enlarge(report) {
  const entry = report.variants.find(({ name }) => name === 'fast');
  const job = report.evidence.jobs.find(({ number }) => number === entry.job);
  const [variants, jobs] = [[...report.variants], [...report.evidence.jobs]];
  for (let trial = variants.length + 1; trial < TRIALS; trial++) {
    const [name, number, factor] = [`trial-${trial}`, jobs.length + 1, 0.2 + 0.8 * Math.abs(Math.sin(trial)) * (trial / TRIALS) ** 0.3];
    const metrics = { ...entry.metrics, output_throughput: job.score * factor, median_tpot_ms: entry.metrics.median_tpot_ms * (2 + Math.cos(trial * 7)) };
    variants.push({ ...entry, name, job: number, metrics, search_gain_pct: entry.search_gain_pct * factor });
    const seconds = { boot: 120, warmup: 40, eval: 30, timed: 40, teardown: 5 };
    jobs.push({ ...job, name, number, seconds, node: `node-${trial % NODES}`, start_seconds: Math.floor(trial / NODES) * JOB_SECONDS, score: metrics.output_throughput });
  }
  return { ...report, variants, evidence: { ...report.evidence, jobs } };
}

/** A decision, a dispatch and a result for each trial, as the server would replay them. */
function eventStream(session) {
  const events = Array.from({ length: 3 * TRIALS }, (_, at) =>
    ({ id: at + 1, at: session.created_at, kind: ['planned', 'dispatched', 'reported'][at % 3], text: `job ${at}: the model expects +1% to +9%, and gives it 94% to work` }));
  return `${events.map((event) => `event: event\ndata: ${JSON.stringify(event)}\n\n`).join('')}event: session\ndata: ${JSON.stringify(session)}\n\n`;
}

/** Answers paths that end in a key of `bodies` itself. The browser's own routing would slow every request. */
async function startProxy(upstream, bodies) {
  const server = createServer((asked, reply) => {
    const { url, method, headers } = asked;
    const body = bodies[url.split('?')[0].split('/').at(-1)];
    if (body) reply.end(body);
    else asked.pipe(request(upstream + url, { method, headers }, (real) => real.pipe(reply.writeHead(real.statusCode, real.headers))));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

/** Runs in the page. Its clock starts with the navigation. */
function timePaint(charts) {
  window.painted = new Promise((resolve) => {
    const look = () => (document.querySelectorAll('.plot svg').length >= charts ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look));
    look();
  });
}

const lab = new Lab();
const browser = await launchBrowser();
let proxy;
try {
  await lab.startServer();
  await lab.startAgent('node-0', 1);
  const report = await lab.finished(await lab.submit(winningSpec('large')));
  const [body, events, times, busy] = [JSON.stringify(enlarge(report)), eventStream(await lab.api(`/sessions/${report.id}`)), [], []];
  proxy = await startProxy(lab.url, { report: body, events });
  const url = `http://127.0.0.1:${proxy.address().port}`;
  for (let run = 0; run < RUNS; run++) {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
    await page.request.post(`${url}/api/v1/sign-in`, { headers: { authorization: `Bearer ${lab.tokens.view}` } });
    await page.addInitScript(timePaint, CHARTS);
    const devtools = await page.context().newCDPSession(page);
    await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });
    // Closing the last tab and opening this one keep a small machine busy for a moment.
    await page.waitForTimeout(1000);
    await page.goto(`${url}/#/sessions/${report.id}`);
    times.push(Math.round(await page.evaluate(() => window.painted)));
    const { metrics } = await devtools.send('Performance.getMetrics');
    busy.push(Math.round(1000 * metrics.find(({ name }) => name === 'TaskDuration').value));
    await page.getByText(`10 of ${TRIALS - 1}`).waitFor();
    await page.close();
  }
  for (const series of [times, busy]) series.sort((a, b) => a - b);
  console.log(`${TRIALS} trials, a report of ${(body.length / 1e6).toFixed(1)} MB, Chromium ${browser.version()}, ${cpus().length} × ${cpus()[0].model}`);
  console.log(`median ${times[RUNS >> 1]} ms, from ${times[0]} to ${times.at(-1)} ms over ${RUNS} runs, at a load average of ${loadavg()[0].toFixed(1)}`);
  console.log(`median ${busy[RUNS >> 1]} ms of CPU on the page's main thread`);
} finally {
  await browser.close();
  proxy?.close();
  await lab.close();
}
