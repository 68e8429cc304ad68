/** How an op's definition declares its attributes. Each helper takes the default, or `REQUIRED`, or nothing. */
import { type DType, isDType } from './dtype.js';
import { fail, quote, suggest } from './errors.js';
import { Tensor } from './tensor.js';

/** ONNX's attribute types, and three that it stores as integers: `flag`, `dtype` and the exact `bigints`. */
export type AttributeKind =
  | ('int' | 'float' | 'string' | 'tensor' | 'graph' | 'type')
  | ('ints' | 'floats' | 'strings')
  | ('flag' | 'dtype' | 'bigints');

/** One attribute in the definition of an op, as `attribute` makes it. */
export interface AttributeSpec<T = unknown, Required extends boolean = boolean> {
  readonly kind: AttributeKind;
  readonly required: Required;
  readonly fallback: T;
  readonly choices?: readonly unknown[];
  /** The first opset that has the attribute, where the op is older. */
  readonly since?: number;
  /** A file states the attribute even where it has its default. @internal */
  readonly isAlwaysStated?: boolean;
}

/** In place of a default: the attribute has to be given. */
export const REQUIRED: unique symbol = Symbol('required');

export interface AttributeHelper<T> {
  (): AttributeSpec<T | undefined, false>;
  (required: typeof REQUIRED): AttributeSpec<T, true>;
  (fallback: T): AttributeSpec<T, false>;
}

export function attributeHelper<T>(kind: AttributeKind, choices?: readonly T[]): AttributeHelper<T> {
  const declare = (fallback?: T | typeof REQUIRED) =>
    fallback === REQUIRED ? { kind, choices, required: true } : { kind, choices, required: false, fallback };
  return declare as AttributeHelper<T>;
}

/** Declares attributes in an op's definition: `attribute.int(1)`, `attribute.oneOf('up', 'down')(REQUIRED)`. */
export const attribute = {
  int: attributeHelper<number>('int'),
  float: attributeHelper<number>('float'),
  string: attributeHelper<string>('string'),
  flag: attributeHelper<boolean>('flag'),
  dtype: attributeHelper<DType>('dtype'),
  tensor: attributeHelper<Tensor>('tensor'),
  ints: attributeHelper<readonly number[]>('ints'),
  bigints: attributeHelper<readonly bigint[]>('bigints'),
  floats: attributeHelper<readonly number[]>('floats'),
  strings: attributeHelper<readonly string[]>('strings'),
  oneOf: <const T extends string>(...choices: T[]): AttributeHelper<T> => attributeHelper<T>('string', choices),
};

/** Marks an attribute that its op gained in a later opset. A model that sets it is saved at that opset or above. */
export const since = <S extends AttributeSpec>(opset: number, spec: S): S => ({ ...spec, since: opset });

/** Marks an attribute whose default some runtime or opset lacks, or has otherwise. */
export const alwaysStated = <S extends AttributeSpec>(spec: S): S => ({ ...spec, isAlwaysStated: true });

export type CamelCase<Name> = Name extends `${infer Head}_${infer Tail}`
  ? `${Head}${Capitalize<CamelCase<Tail>>}`
  : Name;

/** Definitions use ONNX's attribute names, and code uses them in camelCase. */
export const camelCase = (name: string): string => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());

const isNumber = (x: unknown): boolean => typeof x === 'number';
const isString = (x: unknown): boolean => typeof x === 'string';
const isRecord = (x: unknown): x is object =>
  typeof x === 'object' && x !== null && !Array.isArray(x) && !(x instanceof Tensor);
const listOf = (test: (x: unknown) => boolean) => (x: unknown) => Array.isArray(x) && x.every(test);

const KINDS: Readonly<Record<AttributeKind, [description: string, test: (x: unknown) => boolean]>> = {
  int: ['an integer', Number.isInteger],
  float: ['a number', isNumber],
  string: ['a string', isString],
  tensor: ['a tensor', (x) => x instanceof Tensor],
  graph: ['a graph', (x) => isRecord(x) && 'ops' in x],
  type: ['a type', (x) => isRecord(x) && !('ops' in x)],
  ints: ['a list of integers', listOf(Number.isInteger)],
  floats: ['a list of numbers', listOf(isNumber)],
  strings: ['a list of strings', listOf(isString)],
  flag: ['true or false', (x) => typeof x === 'boolean'],
  dtype: ['an element type', isDType],
  bigints: ['a list of bigints', listOf((x) => typeof x === 'bigint')],
};

export type AttributeSpecs = Readonly<Record<string, AttributeSpec>>;
const camelCased = new WeakMap<AttributeSpecs, Map<string, AttributeSpec>>();

/** Checks the given attributes, which are named in camelCase, and fills in the defaults. */
export function resolveAttributes(specs: AttributeSpecs, given: object): Record<string, unknown> {
  let byName = camelCased.get(specs);
  if (!byName) {
    byName = new Map(Object.entries(specs).map(([name, spec]) => [camelCase(name), spec]));
    camelCased.set(specs, byName);
  }
  for (const [name, value] of Object.entries(given)) {
    if (value !== undefined && !byName.has(name)) {
      fail('INVALID_ATTRIBUTE', `there is no attribute ${quote(name)}. ${suggest(name, byName.keys())}`);
    }
  }
  const resolved: Record<string, unknown> = {};
  for (const [name, { kind, required, fallback, choices }] of byName) {
    const value = (given as Record<string, unknown>)[name];
    resolved[name] = value ?? fallback;
    if (value === undefined) {
      if (required) fail('INVALID_ATTRIBUTE', `the attribute ${quote(name)} is required.`);
    } else if (!KINDS[kind][1](value) || (choices && !choices.includes(value))) {
      const wanted = choices ? `one of ${choices.join(', ')}` : KINDS[kind][0];
      fail('INVALID_ATTRIBUTE', `the attribute ${quote(name)} must be ${wanted}, not ${quote(String(value))}.`);
    }
  }
  return resolved;
}
