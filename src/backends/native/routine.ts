/** A function of the thread pool. It is written in the loop language, like a kernel, and can also call by address. */
import { Scalar } from '../../ir/scalar.js';
import { KernelBuilder } from '../../kernels/language/builder.js';
import { Lowering } from '../../kernels/language/lower.js';
import { type Index, Pointer } from '../../kernels/language/pointer.js';
import type { Block, Definition } from '../../kernels/language/program.js';
import type { Target } from '../../kernels/language/target.js';
import type { Primitive } from '../machine/primitives.js';
import type { Invocation, Origin } from '../machine/values.js';

/** Only the machine's own back end ever sees such a program, so no other emitter needs to know of calls by address. */
export function invoke(code: Lowering, invocation: Invocation): Scalar {
  return code.variable(code.define('int64', false, invocation as Origin as Definition));
}

export class Routine extends KernelBuilder {
  constructor(
    private readonly code: Lowering,
    target: Target,
    private readonly primitives: Readonly<Record<Primitive, number>>,
  ) {
    super(code, target);
  }

  static build(target: Target, primitives: Routine['primitives'], body: (r: Routine) => void): Block {
    const code = new Lowering(target);
    return code.block(() => body(new Routine(code, target, primitives)));
  }

  /** One of the 64-bit words that the function's only parameter points to. */
  argument(slot: number): Scalar {
    return this.code.variable(this.code.define('int64', false, { kind: 'argument', slot }));
  }

  pointer(address: Index, type: 'int64' | 'float64' | 'uint8' = 'int64'): Pointer {
    return new Pointer(this.code, type, this.index(address));
  }

  /** Gives all 64 bits of the register of the result. Of a C `int`, the upper ones are junk. */
  call(address: Index, ...args: (Index | Pointer)[]): Scalar {
    const lower = (arg: Index | Pointer) => this.code.lower(arg instanceof Pointer ? arg.address : this.index(arg));
    return invoke(this.code, { kind: 'invoke', operands: [address, ...args].map(lower) });
  }

  /** Whether a function that gives a C `int` gave zero. */
  givesZero(address: Index, ...args: (Index | Pointer)[]): Scalar {
    return this.call(address, ...args)
      .cast('int32')
      .equal(0);
  }

  primitive(name: Primitive, ...args: (Index | Pointer)[]): Scalar {
    return this.call(this.primitives[name], ...args);
  }

  /** Runs the body until it gives false. */
  repeat(body: () => Scalar): void {
    const again = this.local(Scalar.constant(1, 'bool'));
    this.doWhile(() => again.set(body()), again.value);
  }
}
