// The server enforces roles. These only keep the page from offering what it would refuse.

/** @import {Caller} from './types.js' */

/** @param {Caller} caller */
export const maySubmit = ({ role }) => role === 'submit' || role === 'admin';

/** @param {Caller} caller */
export const mayDrain = ({ role }) => role === 'admin';
