/** The backward sweep: it walks the forward ops from last to first, and wires each one's grad ops. */
import { GraphBuilder } from '../ir/builder.js';
import { fail, OnnxgradError } from '../ir/errors.js';
import { type Op, Value } from '../ir/graph.js';
import type { GradContext, GradInput, GradOp } from '../ops/core/grad-op.js';
import { castTo, shapeOf, sumToShape } from '../ops/core/shape-tools.js';
import { addGradients, gradientType, refineType, zeroGradient } from './arithmetic.js';
import { DeferredGradOp } from './deferred.js';
import { isExpandedOn, isOnPath, isQuantized, varyingInputs } from './path.js';
import { shadowOf } from './shadow.js';

export interface SweepContext extends Pick<GradContext, 'differentiate'> {
  /** As `differentiate`, for use once the pass has ended. */
  readonly differentiateLater: GradContext['differentiate'];
  readonly path: ReadonlySet<Value>;
  /** The value that backward ops read for a forward one: itself, or a recomputed copy. */
  stored(value: Value): Value;
  /** Gets a line for each op that has no gradient. The sweep goes on past it, to find the others. */
  readonly missing: string[];
}

/** Gives an op the optional outputs that its grad op reads, such as Dropout's mask. */
function addOutputs(b: GraphBuilder, op: Op, count: number): void {
  const scratch = Object.assign(new GraphBuilder(), { lenient: b.lenient });
  const standIns = op.inputs.map((input) => input && scratch.graph.addInput(input.name, input.type).knowing(input));
  const added = scratch
    .copy(Object.assign(op.clone(), { outputCount: count }), standIns)
    .slice(op.outputs.length)
    .map(({ type }) => Object.assign(new Value(b.graph, b.freshName('output'), type), { producer: op }));
  op.outputs = [...op.outputs, ...added];
  op.outputCount = count;
}

export class BackwardSweep {
  readonly #gradients = new Map<Value, Value>();

  constructor(
    private readonly b: GraphBuilder,
    private readonly context: SweepContext,
  ) {}

  /** Partial gradients are summed as they arrive, so that few are alive at once. */
  accumulate(value: Value, partial: Value): void {
    const earlier = this.#gradients.get(value);
    refineType(partial, gradientType(value));
    this.#gradients.set(value, earlier ? addGradients(this.b, earlier, partial) : partial);
  }

  gradientOf(value: Value): Value {
    return this.#gradients.get(value) ?? zeroGradient(this.b, value);
  }

  run(forward: readonly Op[]): void {
    const { b, context } = this;
    for (const op of forward.toReversed()) {
      if (!isOnPath(op, context.path) || !op.outputs.some((output) => this.#gradients.has(output))) continue;
      try {
        b.scope(op.name, () => this.#differentiate(op));
      } catch (error) {
        if (!(error instanceof OnnxgradError && error.code === 'NO_GRADIENT')) throw error;
        context.missing.push(`${op}: ${error.message}`);
        // The graph is lost by now. Anything of the right type leads the search on.
        for (const input of varyingInputs(op, context.path)) {
          this.#gradients.set(input, isQuantized(input) ? castTo(b, input, 'float32') : input);
        }
      }
    }
  }

  #differentiate(op: Op): void {
    const { b, context } = this;
    const varying = new Set<Value | undefined>(varyingInputs(op, context.path));
    const wants = (position: number) => varying.has(op.inputs[position]);
    const shadow = shadowOf(b, op, context.path);
    const flows = (position: number) => this.#gradients.has(op.outputs[position]);
    const getGradOps = isExpandedOn(op, context.path) ? undefined : shadow.getGradOps;
    const gradOps = getGradOps?.call(shadow, { wants, flows, differentiate: context.differentiate }) ?? [
      op.expand
        ? new DeferredGradOp(op, { wants, flows, differentiate: context.differentiateLater })
        : fail('NO_GRADIENT', 'it has neither grad ops nor an expansion.'),
    ];
    for (const gradOp of gradOps) {
      const served = gradOp.gradOutToNonGradIn();
      if (!served.some(wants)) continue;
      const inputs = gradOp.gradInputs.map((input) => this.#wire(input, op, shadow, gradOp));
      b.append(gradOp, inputs, served.length).forEach((partial, position) => {
        const input = op.inputs[served[position]];
        if (!input || !wants(served[position])) return;
        this.accumulate(input, gradOp.broadcasts ? this.#unbroadcast(partial, input) : partial);
      });
    }
  }

  #unbroadcast(partial: Value, input: Value): Value {
    const type = gradientType(input);
    if (type.kind === 'tensor') refineType(partial, { ...type, shape: undefined });
    return sumToShape(this.b, partial, shapeOf(this.b, input));
  }

  #wire({ source, index, optional }: GradInput, op: Op, shadow: Op, reader: GradOp): Value | undefined {
    const { b, context } = this;
    if (source === 'In' || source === 'InShape') {
      const input = (source === 'In' ? shadow : op).inputs[index];
      if (input) return source === 'In' ? context.stored(input) : shapeOf(b, input);
      if (optional) return undefined;
      throw new TypeError(`${reader.definition.type} reads input ${index}, which ${op} lacks: mark it optional()`);
    }
    const gradient = source === 'GradOut' ? this.#gradients.get(op.outputs[index]) : undefined;
    if (gradient || (optional && (source === 'GradOut' || index >= shadow.outputs.length))) return gradient;
    if (index >= shadow.outputs.length) addOutputs(b, shadow, index + 1);
    return source === 'Out' ? context.stored(shadow.outputs[index]) : zeroGradient(b, shadow.outputs[index]);
  }
}
