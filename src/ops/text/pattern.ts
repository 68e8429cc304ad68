/**
 * Matching in RE2's syntax. A pattern comes from a model, and JavaScript's own matcher can take
 * exponential time, so it only tests single characters here. All paths through the pattern advance together.
 */
import { fail, quote } from '../../ir/errors.js';
import { checkLimit } from '../../ir/limits.js';

/** Passes to its successors if its test matches at the position, or if it has none. */
interface State {
  readonly test?: RegExp;
  readonly next: State[];
}

/** A part of a pattern: it makes the states that lead to `next`, and gives the first. */
type Part = (next: State) => State;

/** RE2's own limit on a count in braces. */
const MOST_REPEATS = 1000;
/** Bounds the work for each character of the text. */
const MOST_STATES = 100_000;

const POSIX_CLASSES = new Map(
  Object.entries({
    alnum: '0-9A-Za-z',
    alpha: 'A-Za-z',
    ascii: '\\0-\\x7f',
    blank: '\\t ',
    cntrl: '\\0-\\x1f\\x7f',
    digit: '0-9',
    graph: '!-~',
    lower: 'a-z',
    print: ' -~',
    punct: '!-/:-@\\[-`{-~',
    space: '\\t-\\r ',
    upper: 'A-Z',
    word: '\\w',
    xdigit: '0-9A-Fa-f',
  }),
);

const ESCAPE = String.raw`\\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]{1,3}|.)`;
const CLASS_ITEM = String.raw`\[:\^?[a-z]+:\]|${ESCAPE}`;
const TOKEN = new RegExp(
  [
    String.raw`\(\?(?:P?<\w+>|[imsU-]*[:)])`,
    String.raw`(?:[*+?]|\{\d+(?:,\d*)?\})\??`,
    // The lookahead and its back reference keep a class that is not closed from being tried in many ways.
    String.raw`\[(?=(\^?\]?(?:${CLASS_ITEM}|[^\]])*))\1\]`,
    ESCAPE,
    '.',
  ].join('|'),
  'gsu',
);

const literal = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** An escape or a POSIX class, as it is written within a class of JavaScript's. */
function classItem(item: string): string {
  if (item === '\\s') return '\\t\\n\\f\\r ';
  if (item === '\\S') return '\\0-\\x08\\v\\x0e-\\x1f!-\\u{10ffff}';
  if (item === '\\a') return '\\x07';
  if (item.startsWith('[:'))
    return POSIX_CLASSES.get(item.slice(2, -2)) ?? fail('INVALID_ATTRIBUTE', `${item} is not supported.`);
  if (/^\\(0|[1-7]\d)/.test(item)) return literal(String.fromCharCode(Number.parseInt(item.slice(1), 8)));
  if (item.startsWith('\\x{')) return `\\u${item.slice(2)}`;
  const [, letter, caret, name] = item.match(/^\\([pP])\{?(\^?)(\w+)/) ?? [];
  if (name)
    return `\\${(letter === 'p') === !caret ? 'p' : 'P'}{${name.length > 2 && name !== 'Any' ? 'Script=' : ''}${name}}`;
  return /^\\[a-zA-Z\d]/.test(item) ? item : literal(item.slice(-1));
}

const ANCHORS = new Map(Object.entries({ '\\A': '(?<![^])', '\\z': '(?![^])', '\\b': '\\b', '\\B': '\\B' }));

/** One character or one assertion, in JavaScript's syntax. */
function atomSource(token: string, flags: string): string {
  if (token === '.') return flags.includes('s') ? '[^]' : '[^\\n]';
  if (token === '^') return flags.includes('m') ? '(?<![^\\n])' : '^';
  if (token === '$') return flags.includes('m') ? '(?![^\\n])' : '$';
  if (token[0] === '\\') return ANCHORS.get(token) ?? `[${token === '\\' ? token : classItem(token)}]`;
  if (token[0] !== '[') return literal(token);
  return token === '[' ? token : `[${token.slice(1, -1).replace(new RegExp(`${CLASS_ITEM}|\\]`, 'gsu'), classItem)}]`;
}

class Parser {
  readonly #tokens: string[];
  #position = 0;
  #states = 0;

  constructor(private readonly pattern: string) {
    const quoted = (whole: string, text?: string) => text?.replace(/[!-/:-@[-`{-~]/g, '\\$&') ?? whole;
    this.#tokens = pattern.replace(/\\Q(.*?)(?:\\E|$)|\\./gs, quoted).match(TOKEN) ?? [];
  }

  parse(end: State): State {
    const part = this.#alternatives('', 0);
    return this.#position < this.#tokens.length ? this.#refuse('has a stray ")"') : part(end);
  }

  #refuse(reason: string): never {
    return fail('INVALID_ATTRIBUTE', `the pattern ${quote(this.pattern)} ${reason}.`);
  }

  #state(next: State[], test?: RegExp): State {
    if (++this.#states > MOST_STATES) fail('LIMIT_EXCEEDED', `the pattern needs more than ${MOST_STATES} states.`);
    return { next, test };
  }

  #alternatives(outerFlags: string, depth: number): Part {
    checkLimit('nesting', depth, 'the depth of groups in the pattern');
    const choices: Part[][] = [[]];
    let flags = outerFlags;
    while (this.#position < this.#tokens.length && this.#tokens[this.#position] !== ')') {
      const token = this.#tokens[this.#position++];
      const [, on, off = '', closer] = token.match(/^\(\?([imsU]*)(?:-([imsU]+))?([:)])$/) ?? [];
      const changed = closer ? [...new Set(flags + on)].filter((flag) => !off.includes(flag)).join('') : flags;
      if (token === '|') choices.push([]);
      else if (closer === ')') flags = changed;
      else
        choices[choices.length - 1].push(
          this.#repeated(token[0] === '(' ? this.#group(changed, depth) : this.#atom(token, flags)),
        );
    }
    return (next) => this.#state(choices.map((parts) => parts.reduceRight((later, part) => part(later), next)));
  }

  #group(flags: string, depth: number): Part {
    const part = this.#alternatives(flags, depth + 1);
    return this.#tokens[this.#position++] === ')' ? part : this.#refuse('lacks a ")"');
  }

  #atom(token: string, flags: string): Part {
    if (/^([*+?]|\{.)/.test(token)) this.#refuse(`has a ${quote(token)} that repeats nothing`);
    try {
      const test = new RegExp(atomSource(token, flags), flags.includes('i') ? 'iuy' : 'uy');
      return (next) => this.#state([next], test);
    } catch {
      return this.#refuse(`has ${quote(token)}, which is not supported`);
    }
  }

  #repeated(part: Part): Part {
    const token = this.#tokens[this.#position] ?? '';
    const counts = ({ '*': '{0,}', '+': '{1,}', '?': '{0,1}' }[token[0]] ?? token).match(/^\{(\d+)(?:,(\d*))?\}/);
    if (!counts) return part;
    this.#position++;
    const [least, most] = [counts[1], counts[2] ?? counts[1]].map((count) => (count === '' ? Infinity : Number(count)));
    if (least > most || (most === Infinity ? least : most) > MOST_REPEATS) this.#refuse(`cannot repeat ${token} times`);
    return (next) => {
      let first = this.#state([next]);
      if (most === Infinity) first.next.push(part(first));
      else for (let i = least; i < most; i++) first = this.#state([next, part(first)]);
      for (let i = 0; i < least; i++) first = part(first);
      return first;
    };
  }
}

export interface Match {
  readonly start: number;
  readonly end: number;
}

export const nextCharacter = (text: string, position: number): number =>
  position + (Number(text.codePointAt(position)) > 0xffff ? 2 : 1);

/** Gives the search for the leftmost match from a position on, and of those the longest. It reads the text once. */
export function searcher(pattern: string): (text: string, from: number, isAnchored?: boolean) => Match | undefined {
  if (pattern.length > MOST_STATES) fail('LIMIT_EXCEEDED', `the pattern is longer than ${MOST_STATES} characters.`);
  const end: State = { next: [] };
  const first = new Parser(pattern).parse(end);
  return (text, from, isAnchored = false) => {
    let found: Match | undefined;
    // Each path with where it started, the earliest first. Of two that meet, the earlier goes on.
    let paths: [State, number][] = [];
    for (let position = from; position <= text.length; position = nextCharacter(text, position)) {
      if (!found && (position === from || !isAnchored)) paths.push([first, position]);
      if (paths.length === 0) break;
      const seen = new Set<State>();
      const later: [State, number][] = [];
      for (const [head, start] of paths) {
        if (found && start > found.start) break;
        const pending = [head];
        for (let state = pending.pop(); state; state = pending.pop()) {
          if (seen.has(state)) continue;
          seen.add(state);
          if (state === end) found = { start, end: position };
          const { test, next } = state;
          if (test) test.lastIndex = position;
          if (test && !test.test(text)) continue;
          if (test && test.lastIndex > position) later.push([next[0], start]);
          else for (const one of next) pending.push(one);
        }
      }
      paths = later;
    }
    return found;
  };
}

/** Gives the test of whether a whole string matches. */
export function fullMatcher(pattern: string): (text: string) => boolean {
  const search = searcher(pattern);
  return (text) => search(text, 0, true)?.end === text.length;
}
