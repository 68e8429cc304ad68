import { isFloat } from '../../ir/dtype.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import { pathSpellingsOf } from './weight-paths.js';

/**
 * Chooses among names: a list of them, a pattern, or a test. Of a weight, a pattern also sees the module paths of the
 * nodes that read it, spelt with dots and with slashes. A test gets those after the name.
 */
export type Selection = readonly string[] | RegExp | ((name: string, paths: readonly string[]) => boolean);

/** What there is to choose from. */
export interface Choices {
  /** What a pattern or a test picks from. */
  readonly usual: readonly string[];
  /** What a list may name. It is `usual` by default. */
  readonly allowed?: readonly string[];
  pathsOf?(name: string): readonly string[];
}

/** A model's weights, and for a list its other float constants too. */
export function weightsIn(model: AnyModel): Required<Choices> {
  const floats = model.graph.constants.filter(({ dtype }) => isFloat(dtype));
  return {
    usual: floats.filter(({ isParameter }) => isParameter).map(({ name }) => name),
    allowed: floats.map(({ name }) => name),
    pathsOf: (name) => pathSpellingsOf(model.value(name)),
  };
}

/**
 * One spelling that matches is enough, unless the pattern rules another out: /^(?!head)/ must not take a weight of the
 * head for its having a second name. A spelling is ruled out if only a negative lookaround keeps it from matching.
 */
export function matcherOf(pattern: RegExp): (spellings: readonly string[]) => boolean {
  const lenient = new RegExp(pattern.source.replace(/(?<!\\)\(\?(<?)!/g, '(?$1=|'), pattern.flags);
  return (spellings) => {
    // Unlike `test`, `search` keeps no position between calls.
    const candidates = spellings.filter((text) => text.search(lenient) >= 0);
    return candidates.length > 0 && candidates.every((text) => text.search(pattern) >= 0);
  };
}

/** The chosen names. `option` is what an error calls the selection. */
export function select(option: string, selection: Selection, choices: Choices): string[] {
  const { usual, allowed = usual, pathsOf = () => [] } = choices;
  if (selection instanceof RegExp) {
    const matches = matcherOf(selection);
    return usual.filter((name) => matches([name, ...pathsOf(name)]));
  }
  if (typeof selection === 'function') return usual.filter((name) => selection(name, pathsOf(name)));
  if (!Array.isArray(selection)) fail('INVALID_ARGUMENT', `${option} must be a list of names, a RegExp or a function.`);
  const known = new Set(allowed);
  for (const name of selection) {
    if (!known.has(name)) fail('UNKNOWN_NAME', `${option} cannot name ${quote(name)}. ${suggest(String(name), usual)}`);
  }
  return [...new Set(selection)];
}

/** What a pattern or a test would choose, if it saw all that a list may name. */
export const selectAmongAll = (option: string, selection: Selection, choices: Choices): string[] =>
  select(option, selection, { ...choices, usual: choices.allowed ?? choices.usual });

/** As `select`, but a selection that fits nothing at all is taken for a mistake. Freezing a fixed table is none. */
export function selectSome(option: string, selection: Selection, choices: Choices): string[] {
  const chosen = select(option, selection, choices);
  if (chosen.length === 0 && selectAmongAll(option, selection, choices).length === 0) {
    fail('UNKNOWN_NAME', `${option} selects nothing. ${suggest('', choices.usual)}`);
  }
  return chosen;
}
