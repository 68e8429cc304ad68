/** Kernels and their parameters. */

import type { DType } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import type { Size } from '../sizes/tape.js';
import { KernelBuilder, type Link } from './builder.js';
import { Lowering } from './lower.js';
import { Pointer } from './pointer.js';
import { type LoopProgram, registerType } from './program.js';
import type { Target } from './target.js';

/** `update` both reads what was there before the launch and writes. Scratch memory is `write`. */
export type Access = 'read' | 'write' | 'update';

export class PointerParameter {
  constructor(
    readonly type: DType,
    readonly access: Access,
  ) {}
}

export const reads = (type: DType): PointerParameter => new PointerParameter(type, 'read');
export const writes = (type: DType): PointerParameter => new PointerParameter(type, 'write');
export const updates = (type: DType): PointerParameter => new PointerParameter(type, 'update');
export const indices = (count: number): 'index'[] => new Array(count).fill('index');

export type Parameter = 'index' | DType | PointerParameter;
/** Parameters nest in lists and records. Arguments and variables have the same structure. */
export type Signature = Parameter | readonly Signature[] | { readonly [name: string]: Signature };

type Mapped<S, Value, Memory> = S extends string
  ? Value
  : S extends PointerParameter
    ? Memory
    : { readonly [Name in keyof S]: Mapped<S[Name], Value, Memory> };

/** What a kernel's body gets for its parameters. */
export type Variables<S> = Mapped<S, Scalar, Pointer>;
/** What a launch gives for them, with `Memory` for each pointer. */
export type Arguments<S, Memory> = Mapped<S, Size | bigint, Memory>;

export interface Kernel<S = unknown> {
  /** For profiles. */
  readonly name: string;
  /** Equal for two kernels only if they build the same program for the same target. */
  readonly key: string;
  readonly signature: S;
  /** Without `link`, its subroutines are written out in place. */
  build(target: Target, link?: Link): LoopProgram;
}

const isParameter = (signature: unknown): signature is Parameter =>
  typeof signature === 'string' || signature instanceof PointerParameter;

/** Pairs each parameter with its argument, in the order of the kernel's argument slots. */
export function flattenArguments<Memory>(
  kernel: Kernel,
  args: unknown,
): { parameter: Parameter; value: Size | bigint | Memory }[] {
  const flat: { parameter: Parameter; value: Size | bigint | Memory }[] = [];
  const visit = (signature: unknown, value: unknown, name: string) => {
    if (value === undefined) throw new Error(`A launch of ${kernel.name} lacks the argument ${name}.`);
    if (isParameter(signature)) flat.push({ parameter: signature, value: value as Memory });
    else
      for (const [key, part] of Object.entries(signature as object))
        visit(part, Reflect.get(value as object, key), key);
  };
  visit(kernel.signature, args, 'record');
  return flat;
}

function declare(code: Lowering, signature: Signature): unknown {
  let slot = 0;
  const argument = (type: DType) =>
    code.variable(code.define(registerType(type), false, { kind: 'argument', slot: slot++ }), type);
  const visit = (part: Signature): unknown => {
    if (part instanceof PointerParameter) return new Pointer(code, part.type, argument(code.target.index));
    if (typeof part === 'string') return argument(part === 'index' ? code.target.index : part);
    if (Array.isArray(part)) return part.map(visit);
    return Object.fromEntries(Object.entries(part).map(([name, inner]) => [name, visit(inner)]));
  };
  return visit(signature);
}

/**
 * Describes a kernel. This is cheap: `body` runs only when a device meets the key for the first time. So `variant`
 * must name everything, but the target, that the signature and the body depend on.
 */
export function defineKernel<const S extends { readonly [name: string]: Signature }>(
  name: string,
  variant: string,
  signature: S,
  body: (k: KernelBuilder, variables: Variables<S>) => void,
): Kernel<S> {
  const build = (target: Target, link?: Link) => {
    const code = new Lowering(target);
    const block = code.block(() =>
      body(new KernelBuilder(code, target, link), declare(code, signature) as Variables<S>),
    );
    return { registers: code.registers, body: block };
  };
  return { name, key: `${name}:${variant}`, signature, build };
}

/** What a subroutine may take. */
type Words = 'index' | PointerParameter | { readonly [name: string]: Words };

/**
 * Describes a part that many kernels have in common, so that a device need compile it only once. It has no work items,
 * and cannot fail.
 */
export function defineSubroutine<const S extends { readonly [name: string]: Words }>(
  name: string,
  variant: string,
  signature: S,
  body: (k: KernelBuilder, variables: Variables<S>) => void,
): (k: KernelBuilder, variables: Variables<S>) => void {
  const subroutine = defineKernel(name, variant, signature, body);
  return (k, variables) => {
    const args = flattenArguments(subroutine, variables).map(({ value }) => value as Scalar | Pointer);
    k.callOrInline(subroutine, args, () => body(k, variables));
  };
}
