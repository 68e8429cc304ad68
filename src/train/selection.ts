import { fail, quote, suggest } from '../ir/errors.js';

/** Chooses among names: a list of them, a pattern, or a test. */
export type Selection = readonly string[] | RegExp | ((name: string) => boolean);

/**
 * The chosen names. A pattern or a test picks from `usual`, and a list may name any of `allowed`. `option` is what an
 * error calls the selection.
 */
export function select(
  option: string,
  selection: Selection,
  usual: readonly string[],
  allowed: readonly string[] = usual,
): string[] {
  // Unlike `test`, `search` keeps no position between calls.
  if (selection instanceof RegExp) return usual.filter((name) => name.search(selection) >= 0);
  if (typeof selection === 'function') return usual.filter((name) => selection(name));
  if (!Array.isArray(selection)) fail('INVALID_ARGUMENT', `${option} must be a list of names, a RegExp or a function.`);
  const known = new Set(allowed);
  for (const name of selection) {
    if (!known.has(name)) fail('UNKNOWN_NAME', `${option} cannot name ${quote(name)}. ${suggest(String(name), usual)}`);
  }
  return [...new Set(selection)];
}

/** As `select`, but choosing nothing is taken for a mistake. */
export function selectSome(...[option, selection, usual, allowed]: Parameters<typeof select>): string[] {
  const chosen = select(option, selection, usual, allowed);
  if (chosen.length === 0) fail('UNKNOWN_NAME', `${option} selects nothing. ${suggest('', usual)}`);
  return chosen;
}
