/**
 * How to write what an exporter makes of an op, from its result back to its inputs:
 *
 *     commuted('Mul', any('x'), node('Sigmoid', [any('x')]))
 */
import type { GraphBuilder } from '../../ir/builder.js';
import { opName } from '../../ir/definition.js';
import type { Op, Value } from '../../ir/graph.js';
import { numbersOf } from '../../ir/tensor-tools.js';

/** Values by the names that a pattern gives them. One in a branch that was not taken is missing. */
export type Captures = Readonly<Record<string, Value>>;

export interface Match {
  readonly captures: Captures;
  /** The nodes that go away. Nothing else may use what they compute on the way. */
  readonly ops: readonly Op[];
}

/** Gives each way in which it fits a value, the preferred one first. */
export type Pattern = (value: Value | undefined, sofar: Match) => Match[];

export interface Rule {
  readonly pattern: Pattern;
  /** Looks at types, shapes and attributes. `root` is the node that gives the result. */
  accepts?(captures: Captures, root: Op): boolean;
  /** Adds what computes the same. The captures are values of `b` by now, each with a copy of its producer. */
  replace(b: GraphBuilder, captures: Captures, root: Op): Value;
}

/** A name that is used twice stands for one value. */
export const named =
  (name: string, pattern: Pattern): Pattern =>
  (value, { captures, ops }) =>
    value && (captures[name] ?? value) === value
      ? pattern(value, { captures: { ...captures, [name]: value }, ops })
      : [];

/** Any value that passes a test. */
export const any = (name: string, test = (_: Value) => true): Pattern =>
  named(name, (value, sofar) => (test(value as Value) ? [sofar] : []));

/** The number in a constant of one element that adds no axis to a tensor, or else NaN. */
export const numberOf = ({ known }: Value): number =>
  known?.size === 1 && known.dims.length <= 1 && known.type !== 'string' ? numbersOf(known)[0] : Number.NaN;

/** Exporters print constants with as few as five digits. */
const CONSTANT_TOLERANCE = 2e-5;

export const near =
  (wanted: number): Pattern =>
  (value, sofar) =>
    value && Math.abs(numberOf(value) / wanted - 1) < CONSTANT_TOLERANCE ? [sofar] : [];

/**
 * An output of a node. `type` has its domain in front, unless that is the default one. Inputs beyond those listed may
 * be anything.
 */
export const node =
  (type: string, inputs: readonly Pattern[], output = 0): Pattern =>
  (value, { captures, ops }) => {
    const op = value?.producer;
    if (!op || op.outputs[output] !== value || opName(op.definition) !== type) return [];
    return inputs.reduce(
      (matches, input, position) => matches.flatMap((match) => input(op.inputs[position], match)),
      [{ captures, ops: [...ops, op] } as Match],
    );
  };

export const either =
  (...choices: readonly Pattern[]): Pattern =>
  (value, sofar) =>
    choices.flatMap((choice) => choice(value, sofar));

/** A node with two inputs, in either order. */
export const commuted = (type: string, a: Pattern, b: Pattern): Pattern =>
  either(node(type, [a, b]), node(type, [b, a]));

/** `inner`, with or without a step after it. */
export const maybe = (step: (inner: Pattern) => Pattern, inner: Pattern): Pattern => either(step(inner), inner);

/** Nodes that others may use too. They stay for as long as any does. */
export const shared =
  (pattern: Pattern): Pattern =>
  (value, sofar) =>
    pattern(value, sofar).map(({ captures }) => ({ captures, ops: sofar.ops }));
