// Talks to the server, with the sign-in cookie. No request waits for ever.

/** @typedef {{detail?: string, line?: number, field?: string}} Problem */
/** @typedef {Omit<RequestInit, 'headers'> & {headers?: Record<string, string>, patience?: number}} Options `patience` is in seconds of silence. */

import { connection } from './connection.js';

export class ApiError extends Error {
  /**
   * @param {number} status Zero if the server gave no answer.
   * @param {string} message
   * @param {Problem} [problem]
   */
  constructor(status, message, { line, field } = {}) {
    super(message);
    this.status = status;
    this.line = line;
    this.field = field;
    /** The message without its line and field, for a form that shows neither. */
    this.bare = message.replace(line ? `line ${line}: ` : '', '').replace(field ? `${field}: ` : '', '');
  }
}

/** The server took the request and then said nothing, so it may yet carry it out. */
export class Silence extends ApiError {
  constructor() {
    super(0, 'The warmlap server does not answer. It may be overloaded or frozen.');
  }
}

/** What a proxy answers while the server behind it is down. */
const GATEWAY_ERRORS = [502, 503, 504];
/** Twice the time between a stream's keep-alives. */
const PATIENCE_SECONDS = 30;
/** For what the server answers without any work. */
export const BRIEF = { patience: 5 };

/**
 * @param {unknown} error
 * @param {number} status
 * @returns {error is ApiError}
 */
export const hasStatus = (error, status) => error instanceof ApiError && error.status === status;

/**
 * Whether the same request may succeed later.
 * @param {unknown} error
 * @returns {error is ApiError}
 */
export const isPassing = (error) => error instanceof ApiError && (error.status === 0 || error.status >= 500);

const unreachable = () => new ApiError(0, 'The warmlap server cannot be reached. Check that it is running, and check your network.');

/**
 * Also reads the body, since a connection can break or stall half-way through it.
 * @template T
 * @param {string} path
 * @param {Options} options
 * @param {(response: Response) => Promise<T>} read
 * @returns {Promise<T>}
 */
export async function request(path, options, read) {
  const silence = new AbortController();
  const signal = AbortSignal.any([silence.signal, ...(options.signal ? [options.signal] : [])]);
  let watchdog = 0;
  function renew() {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => silence.abort(new Silence()), 1000 * (options.patience ?? PATIENCE_SECONDS));
  }
  const broke = () => Promise.reject(signal.aborted ? signal.reason : unreachable());
  try {
    renew();
    const response = await fetch(`api/v1${path}`, { cache: 'no-store', ...options, signal }).catch(broke);
    if (response.ok) {
      const watched = new TransformStream({
        transform(chunk, onward) {
          renew();
          onward.enqueue(chunk);
        },
      });
      const body = await read(new Response(response.body?.pipeThrough(watched), { headers: response.headers })).catch(broke);
      signal.throwIfAborted();
      return body;
    }
    if (response.status !== 429) throw await refusal(response);
    // The server has done nothing for a request over its rate limit, so any can be sent again.
    clearTimeout(watchdog);
    await new Promise((resolve) => setTimeout(resolve, 1000 * Math.max(Number(response.headers.get('Retry-After')) || 0, 1)));
    return request(path, options, read);
  } finally {
    clearTimeout(watchdog);
  }
}

/** @param {Response} response */
async function refusal(response) {
  /** @type {Problem | undefined} */
  const problem = await response.json().catch(() => undefined);
  if (!problem?.detail && GATEWAY_ERRORS.includes(response.status)) return unreachable();
  if (response.status === 401) connection.dispatchEvent(new Event('signed-out'));
  return new ApiError(response.status, problem?.detail ?? `The server answered with HTTP ${response.status}. Check its log, and any proxy in front of it.`, problem ?? {});
}

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export const get = (path, signal, options) => request(path, { ...options, signal }, (response) => response.json());

/**
 * @template T
 * @param {string} path
 * @param {Options} [options] Its `method` may be another that changes something.
 * @returns {Promise<T>}
 */
export const post = (path, { headers, ...options } = {}) =>
  request(path, { method: 'POST', ...options, headers: { 'X-Warmlap-Csrf': '1', ...headers } }, (response) => response.json());

/**
 * A `catch` handler for something that may not exist yet.
 * @template T
 * @param {T} fallback
 * @returns {(error: unknown) => T}
 */
export const ifMissing = (fallback) => (error) => {
  if (hasStatus(error, 404)) return fallback;
  throw error;
};

/**
 * The first pages of a list.
 * @template T
 * @param {string} path
 * @param {Record<string, string>} filter
 * @param {number} pages
 * @param {AbortSignal} signal
 * @returns {Promise<{items: T[], hasMore: boolean}>}
 */
export async function getPages(path, filter, pages, signal) {
  /** @type {T[]} */
  const items = [];
  const query = new URLSearchParams(filter);
  for (let page = 0; page < pages; page++) {
    /** @type {import('./types.js').Page<T>} */
    const reply = await get(`${path}?${query}`, signal);
    items.push(...reply.items);
    if (!reply.next) return { items, hasMore: false };
    query.set('after', reply.next);
  }
  return { items, hasMore: true };
}
