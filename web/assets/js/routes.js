// The addresses of pages. CI comments and the CLI link to those of sessions and jobs.

/** @param {string} id */
export const sessionUrl = (id) => `#/sessions/${encodeURIComponent(id)}`;

/**
 * @param {string} id
 * @param {number} number
 */
export const jobUrl = (id, number) => `${sessionUrl(id)}/jobs/${number}`;

/**
 * @param {Record<string, string>} values
 * @returns {Record<string, string>}
 */
export const withoutBlanks = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value));

/**
 * Keeps a page's filters in its address, without drawing it again or adding to the history.
 * @param {Record<string, string>} values
 */
export function rememberQuery(values) {
  const query = String(new URLSearchParams(withoutBlanks(values)));
  history.replaceState(null, '', `${location.hash.split('?')[0] || '#/'}${query && '?'}${query}`);
}
