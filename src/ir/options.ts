import { fail, quote, suggest } from './errors.js';

/** A misspelt option would otherwise give the default, in silence. */
export function checkKeys(subject: string, given: object, known: readonly string[]): void {
  if (typeof given !== 'object' || given === null) fail('INVALID_ARGUMENT', `${subject} takes an object of options.`);
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown !== undefined)
    fail('INVALID_ARGUMENT', `${subject} has no option ${quote(unknown)}. ${suggest(unknown, known)}`);
}

/** The entries of an argument that may be an object or a Map. */
export function entriesIn<T>(
  subject: string,
  given: Readonly<Record<string, T>> | ReadonlyMap<string, T>,
): [string, T][] {
  if (given instanceof Map) return [...given];
  if (typeof given === 'object' && given !== null && !Array.isArray(given)) return Object.entries(given);
  return fail('INVALID_ARGUMENT', `${subject} takes an object or a Map, by name.`);
}
