// The parts of the REST API's documents that the dashboard reads. `warmlap schema --openapi` has them in full.
// Vocabularies are plain strings, since a newer server may use words that this code has never seen.

/**
 * @typedef {[number, number]} Interval
 * @typedef {Record<string, number | null | undefined>} Figures
 * @typedef {Figures & {classes?: Record<string, Figures>, turns?: Turn[], engine?: Signals}} Metrics
 * @typedef {Record<'preemptions' | 'prefix_hit_rate' | 'draft_acceptance' | 'kv_cache_tokens', number | null>} Signals
 * @typedef {{seconds: number} & Record<'kv_cache' | 'running' | 'waiting', number | null>} Glimpse
 * @typedef {{turn: number} & Record<'mean_input_tokens' | 'cached_share' | 'median_ttft_ms' | 'p99_ttft_ms', number | null>} Turn
 * @typedef {{name: string, role: string, embedded: boolean}} Caller
 * @typedef {{boots: number, gpu_seconds: number, queued_seconds: number, run_seconds: number}} Spent
 * @typedef {{time: string, boots: number | null, trials: number | null, gpu_hours: number | null}} Budget
 * @typedef {{number: number, name: string, node: string, nodes?: string[], stage: string, stage_seconds: number, detail: string}} RunningJob
 * @typedef {{id: number, at: string, kind: string, text: string}} SessionEvent
 */

/**
 * @template T
 * @typedef {{items: T[], next: string | null}} Page
 */

/**
 * What a session and its report both say.
 * @typedef {{
 *   id: string, name: string, kind: string, status: string, simulated: boolean, verdict: string | null,
 *   verdict_reason: string | null, gain_pct: number | null, gain_ci95_pct: Interval | null,
 *   stop_reason: string | null, stop_detail: string | null, spent: Spent, warnings: string[],
 * }} Headline
 *
 * @typedef {Headline & {
 *   engine: string, model: string | null, phase: string | null, priority: number, budget: Budget,
 *   labels: Record<string, string>, waiting_reason: string | null, jobs: RunningJob[], submitted_by: string,
 *   created_at: string, finished_at: string | null, last_progress_at: string, revision: number, actions: string[],
 *   finding?: string, series?: string,
 * }} Session
 *
 * @typedef {Headline & {
 *   metric: string, won_on: string | null, detectable_pct: number | null, noise_pct: number | null,
 *   model?: string | null, created_at?: string | null, finished_at?: string | null,
 *   capacity?: Capacity | null, levels?: Level[] | null,
 *   measurement_mode: string, sweep_exit_reason: string | null, resume_with?: string,
 *   summary?: string[], diagnosis?: Record<'baseline' | 'best', {limit: string, course: Glimpse[]}>,
 *   patch?: {file: string, diff: string, refusal: string | null, notes: string[]},
 *   watch?: WatchedBuild, bisection?: Bisection, earlier?: Earlier[], awaits_variants?: boolean,
 *   side_effects?: SideEffect[], slos?: Slo[], trade_offs?: TradeOff[],
 *   baseline: Entry, candidate: Entry | null, best: Entry, variants: Entry[], sweep: SweepPoint[], evidence: Evidence,
 *   explanation: {changes: Effect[], left_out: Effect[], failing_regions: string[]},
 *   pareto: {throughput_metric: string, latency_metric: string, front: ParetoPoint[]},
 *   profile: {job: number, traces: string[], kinds: Share[], kernels: Kernel[]} | null,
 *   roofline: {ceiling: number | null, bound_by: string | null, reached_pct: number | null, unknown: string | null},
 *   advisor: {after_trials: number, tokens: number, error: string | null, accepted: string[], refused: string[]}[],
 * }} Report
 *
 * @typedef {{
 *   series: string, build: string, result: string, against: string | null, gain_pct: number | null,
 *   gain_ci95_pct: Interval | null, detail: string, is_news: boolean, broken_since: string | null, metric: string,
 *   score: number | null, level_pct: number | null, segment: number, hardware: string | null, simulated: boolean,
 *   session: string, finished_at: string | null, is_in_doubt?: boolean,
 * }} WatchedBuild
 *
 * @typedef {{name: string, builds: WatchedBuild[]}} BuildSeries
 *
 * @typedef {{
 *   result: string | null, last_good: string | null, first_bad: string | null, gain_pct: number | null,
 *   gain_ci95_pct: Interval | null, detail: string, builds: {name: string, scores: number[], cause: string | null}[],
 *   symptom?: string | null, skipped?: string[],
 * }} Bisection
 *
 * @typedef {{id: string, created_at: string, engine_version: string | null, score: number, gain_pct: number}} Earlier
 *
 * @typedef {{
 *   rate: number | null, gpu_hour_cost: number | null, summary: string | null, notes: string[],
 *   baseline: Sizing, best: Sizing, candidate: Sizing | null,
 * }} Capacity
 *
 * @typedef {{
 *   name: string, boots: number, rate_per_replica: number | null, rate_ci95: Interval | null, is_lower_bound: boolean,
 *   safe_rate_per_replica: number | null, gpus_per_replica: number | null, replicas: number | null, gpus: number | null,
 *   cost_per_hour: number | null, cost_per_million_tokens: number | null, reason: string | null,
 * }} Sizing
 *
 * @typedef {{
 *   concurrency: number, baseline: number | null, candidate: number | null, gain_pct: number | null,
 *   gain_ci95_pct: Interval | null,
 * }} Level
 *
 * @typedef {{
 *   comparable: boolean, metric: string, change_pct: number | null, warnings: string[], notes: string[],
 *   conditions: {name: string, a: string, b: string, differs: boolean, must_match: boolean}[],
 * }} Comparison
 *
 * @typedef {{metric: string, change_pct: number, ci95_pct: Interval | null}} SideEffect
 * @typedef {{name: string, value: number | null, margin_pct: number | null, requests: number | null}} SloValue
 * @typedef {{metric: string, bound: number, baseline: SloValue | null, candidate: SloValue | null}} Slo
 * @typedef {{name: string, gain_pct: number, validated: boolean, cost: string, accept_with: string}} TradeOff
 *
 * @typedef {{kind: string, share_pct: number}} Share
 * @typedef {Share & {name: string, calls: number, total_ms: number, shapes: string[]}} Kernel
 *
 * @typedef {{
 *   argv: string[], folder?: string, env: Record<string, string>, command: string, image?: string | null, mounts?: string[],
 *   instances?: number | null, written_files?: Record<string, string>, inherited?: Record<string, string>,
 *   parts?: Record<string, Part>, exact?: Built & {deployment?: {front: {launch: Built}, behind: {launch: Built}[]}},
 * }} Launch
 *
 * @typedef {{path?: string, text: string}} SourcePatch
 * @typedef {{argv: string[], env: Record<string, string>, build?: {name: string | null, argv: string[], source: object | null, patches: SourcePatch[]}}} Built
 *
 * @typedef {{
 *   argv: string[], env: Record<string, string>, command: string, image?: string | null, engine: string,
 *   replicas: number, nodes: number, gpus: number | null, front: boolean, calls: string[],
 * }} Part
 *
 * @typedef {{part: string, replica: number, rank: number}} ProcessId
 * @typedef {ProcessId & {node: string | null, place: number, gpus: number | null}} Process
 * @typedef {{process: ProcessId | null, node: string}} Culprit
 *
 * @typedef {Launch & {
 *   name: string, source: string | null, change: string, outcome: string, reason: string | null,
 *   checks?: Record<string, string>, drop_in?: Record<string, string>, failure_owner?: string | null,
 *   failure_class: string | null, log_lines: string[], log_tail: string[], metrics: Metrics | null,
 *   accuracy: Accuracy | null, search_gain_pct: number | null, job: number | null, failed_job?: number | null,
 *   replay?: string | null, why?: string | null, culprit?: Culprit,
 * }} Entry
 *
 * @typedef {{
 *   task: string, passed: boolean, reason: string, score: number | null, finding?: string | null, grounds?: string | null,
 *   scores: {name: string, score: number, ci95: Interval | null, questions: number | null}[],
 *   parity: {probes: number, failed: number, agreeing: number, changed: {prompt: string, baseline: string, reply: string}[]},
 * }} Accuracy
 *
 * @typedef {{
 *   name: string, change: string, gain_pct: number, gain_ci95_pct: Interval | null, measured: boolean,
 *   needed_because: string | null,
 * }} Effect
 *
 * @typedef {{name: string, throughput: number, latency_ms: number, meets_slo: boolean}} ParetoPoint
 *
 * @typedef {{
 *   concurrency: number, baseline: Metrics | null, best: Metrics | null, variants: Record<string, Metrics>,
 *   errors: Record<string, string>,
 * }} SweepPoint
 *
 * @typedef {{
 *   spec: {
 *     budget: Budget, objective: {slo: Record<string, number>, levels?: number[]}, validation: {min_gain_pct: number}, seed: number,
 *     accuracy?: {name: string}, build?: string | null, watching?: {series: string, build: string, against: {build: string} | null, last: object | null},
 *   },
 *   engine: string, engine_version: string | null, image_digest: string | null, workload: Workload,
 *   node: Machine | null, gpus: Gpu[], pairs: Pair[], jobs: Job[],
 * }} Evidence
 *
 * @typedef {{min: number, max: number}} Span
 *
 * @typedef {{
 *   isl: Span, osl: Span, dataset: {digest: string, path: string} | null, prefix: {tokens: number, groups: number} | null,
 *   ignore_eos?: boolean, turns?: string | Span, think_seconds?: number,
 * }} Traffic
 *
 * @typedef {Traffic & {
 *   api: string, concurrency: number, requests: number, text?: string, mix?: (Traffic & {name: string, weight: number})[],
 *   arrivals: string | {open?: {pace: string | {per_second?: number, trace?: number}}},
 * }} Workload
 *
 * @typedef {{index: number, model: string, memory_mib: number}} Gpu
 *
 * @typedef {{
 *   name: string, cpu: string, cores: number, gpus: Gpu[], driver: string | null, labels: Record<string, string>,
 *   agent_version: string, address?: string,
 * }} Machine
 *
 * @typedef {{
 *   candidate: string, node: string | null, first: string, baseline_metrics: Metrics | null,
 *   candidate_metrics: Metrics | null, gain_pct: number | null,
 * }} Pair
 *
 * @typedef {{samples: number, peak_memory_mib: number, mean_power_w: number | null, throttled_share: number | null, stranger?: string}} Telemetry
 *
 * @typedef {{
 *   number: number, name: string, phase: string, reason: string, node: string | null, gpus: number[],
 *   counted: boolean, start_seconds: number, seconds: Record<string, number>, score: number | null,
 *   failure_class: string | null, cause: string | null, telemetry: Telemetry[],
 *   rate_steps: {rate: number, miss: string | null}[], processes?: Process[], culprit?: Culprit,
 * }} Job
 *
 * @typedef {Launch & {
 *   number: number, name: string, phase: string, reason: string, node: string | null, ended: Job | null,
 *   metrics: Metrics | null, accuracy: Accuracy | null, baseline_job: number | null, warnings: string[],
 *   failure: {class: string, cause: string, log_lines: string[], culprit?: Culprit} | null, processes?: Process[], course?: Glimpse[],
 * }} JobDetail
 *
 * @typedef {{
 *   stage: string, index?: number, ttft_ms?: number | null, tpot_ms?: number | null, e2el_ms?: number | null,
 *   id?: string, mark?: string, extracted?: string | null, expected?: string, reply?: string,
 * }} JobRecord
 *
 * @typedef {{
 *   id: string, node: Machine, state: string, reason: string | null, quarantined: Record<string, string>,
 *   drained: boolean, silent_seconds: number | null, seconds_left: number | null,
 *   blocks: {session: string, session_name: string, gpus: number, exclusive: boolean, job: RunningJob | null}[],
 * }} Agent
 *
 * @typedef {Launch & {name: string, source: string | null, change: string, gpus: number | null, cause: string | null}} CheckedLaunch
 *
 * @typedef {{
 *   name: string, engine: string, workload: Workload, goal: string | null, baseline: CheckedLaunch, variants: CheckedLaunch[],
 *   warnings: string[],
 *   forecast: {
 *     assumed: {boot: string, round: string}, boots: number, search_boots: number, validation_boots: number,
 *     sweep_boots: number, rounds_per_boot: number, capacity_boots: number, fits_capacity: boolean,
 *   },
 * }} Check
 *
 * @typedef {{change: string, kind: string, won_on?: string | null, gain_pct: number | null, reason: string | null}} Finding
 *
 * @typedef {{
 *   id: string, session: string | null, created_at: string, simulated: boolean, findings: Finding[], profile?: Share[],
 *   key: {
 *     model: string | null, architecture: string | null, engine: string | null, engine_version: string | null,
 *     hardware: string | null, gpus: number | null, workload: string | null, metric: string | null,
 *   },
 * }} Recipe
 */

/**
 * One visit to a page.
 * @typedef {object} Visit
 * @property {HTMLElement} main Where the page draws itself.
 * @property {string[]} captured By the route's pattern.
 * @property {Caller} caller
 * @property {AbortSignal} signal Aborted when the reader leaves.
 */

/**
 * Where a job's page is. A standalone report has no such pages.
 * @typedef {(number: number) => string | undefined} JobLink
 */

export {};
