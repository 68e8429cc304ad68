import { GraphBuilder } from '../ir/builder.js';
import { opName } from '../ir/definition.js';
import { blaming, fail } from '../ir/errors.js';
import { Graph, type Op, type Value } from '../ir/graph.js';
import { describe, type Inferred, isFoldable } from '../ir/inference.js';
import { isStatic } from '../ir/shape.js';
import { bindTypes } from '../ir/signature.js';
import { checkDims, type Tensor } from '../ir/tensor.js';
import type { ValueType } from '../ir/value-type.js';
import { RandomKeyOp } from '../ops/random/uniform.js';
import { knownItems } from '../ops/sequence/items.js';
import type { Backend } from './backend.js';
import type { ConstantFolder } from './constant-folder.js';
import { evaluateOp } from './evaluate.js';

/** Whether a value can live in a backend's memory. */
const isNumeric = (type: ValueType): boolean => type.kind === 'tensor' && type.dtype !== 'string';
const hasStaticShape = (type: ValueType): boolean => type.kind === 'tensor' && isStatic(type.shape);

/**
 * A builder for one set of input shapes. What can be known from those is computed on the spot, and each other op is
 * expanded until the backend has a kernel for it. Ops that must wait for data are added as they are, and listed.
 */
export class Specializer extends GraphBuilder {
  /** Ops that run in plain TypeScript once the compiled part has: control flow, sequences, data-dependent shapes. */
  readonly onHost = new Set<Op>();
  /** Ops that can be planned only after those, or once the compiled part has given the values in `awaited`. */
  readonly postponed = new Set<Op>();
  readonly awaited = new Set<Value>();
  /** Inputs that the runtime feeds itself, each with the seed that its op asked for. */
  readonly randomKeys = new Map<Value, number | undefined>();
  #owner: string | undefined;

  constructor(
    private readonly backend: Backend,
    private readonly folder: ConstantFolder,
    private readonly foldsAll: boolean,
  ) {
    super();
  }

  protected override place(op: Op, inputs: Op['inputs']): readonly Value[] {
    const outer = this.#owner;
    // A node that is copied from a subgraph is a node of the model too.
    op.owner ||= (op.origin ? undefined : outer) ?? op.name;
    this.#owner = op.owner;
    try {
      return this.#route(op, inputs);
    } finally {
      this.#owner = outer;
    }
  }

  #route(op: Op, inputs: Op['inputs']): readonly Value[] {
    const given = inputs.filter((input) => input !== undefined);
    const comesFrom = (ops: ReadonlySet<Op>, { producer }: Value) => !!producer && ops.has(producer);
    if (given.some((value) => comesFrom(this.postponed, value))) return this.#setAside(op, inputs, this.postponed);
    const needsHost = !!op.evaluate && given.some(({ type }) => !isNumeric(type));
    // A sequence whose items are values of the plan need not be waited for: its readers take those.
    const isLate = (value: Value) => comesFrom(this.onHost, value) && !knownItems(value);
    if (given.some(isLate)) return this.#setAside(op, inputs, needsHost ? this.onHost : this.postponed);
    const unknown = inputs.filter((input, position) => input && !input.known && op.needsValue(position, inputs.length));
    if (unknown.length === 0) return this.#lower(op, inputs, needsHost);
    for (const value of unknown) this.awaited.add(value as Value);
    return this.#setAside(op, inputs, this.postponed);
  }

  #setAside(op: Op, inputs: Op['inputs'], list: Set<Op>): readonly Value[] {
    // Their types are hints, which may come from a file's declarations. What is wrong shows once the data is there.
    const inferred = this.infer(op, inputs, true);
    list.add(op);
    return this.#add(op, inputs, inferred);
  }

  #add(op: Op, inputs: Op['inputs'], inferred: readonly Inferred[], graph = this.graph): readonly Value[] {
    return graph.addOp(op, inputs, this.portsFor(op, inferred));
  }

  #lower(op: Op, inputs: Op['inputs'], needsHost: boolean): readonly Value[] {
    if (op instanceof RandomKeyOp) {
      const key = this.graph.addInput(this.freshName('key'), op.setup()[0]);
      this.randomKeys.set(key, op.attrs.seed);
      return [key];
    }
    const subject = () => describe(op, inputs);
    const inferred = op.setup ? this.infer(op, inputs) : void blaming(subject, () => bindTypes(op, inputs));
    if (inferred?.every(({ known }) => known)) return inferred.map(({ known }) => this.adopt(known as Tensor));
    for (const { type } of op.subgraphs.length === 0 ? (inferred ?? []) : []) {
      if (type.kind === 'tensor' && isStatic(type.shape))
        blaming(subject, () => checkDims(type.dtype, type.shape as number[]));
    }
    const rewritten = (method: 'specialize' | 'expand') =>
      blaming(
        () => String(op),
        () => this.expandOp(op, () => op[method]?.(this, op.nameInputs(inputs))),
      )?.slice(0, op.outputCount);
    const specialized = op.specialize && rewritten('specialize');
    if (specialized) return specialized;

    const hasKernel = !needsHost && op.subgraphs.length === 0 && this.backend.hasKernel(op, inputs);
    const isKnown = isFoldable(op, inputs);
    if (!hasKernel && !isKnown && op.expand) return rewritten('expand') as Value[];
    // An expansion of known inputs folds op by op, where there is no `evaluate()` to do it at once.
    if (!op.evaluate && op.expand && inputs.every((input) => !input || input.known))
      return rewritten('expand') as Value[];
    if (!hasKernel && !op.evaluate)
      fail('UNSUPPORTED_OP', `${subject()}: ${opName(op.definition)} has no implementation.`);

    const results = inferred ?? this.infer(op, inputs);
    const types = results.map(({ type }) => type);
    const leavesToKernel = hasKernel && (!this.foldsAll || this.folder.prefersKernel(op, inputs, types));
    if (isKnown && types.every(({ kind }) => kind === 'tensor') && !leavesToKernel)
      return this.#fold(op, inputs, results);
    if (needsHost || op.subgraphs.length > 0 || !types.every((type) => isNumeric(type) && hasStaticShape(type)))
      this.onHost.add(op);
    return this.#add(op, inputs, results);
  }

  #fold(op: Op, inputs: Op['inputs'], inferred: readonly Inferred[]): Value[] {
    // The op is connected in a graph that is thrown away, and must not stay among its inputs' uses.
    this.#add(op, inputs, inferred, new Graph());
    for (const input of inputs) input?.uses.pop();
    const results = this.folder.fold(op, inputs, () =>
      evaluateOp(
        op,
        inputs.map((input) => input?.known),
      ),
    );
    return inferred.map((_, position) => this.adopt(results[position] as Tensor));
  }
}
