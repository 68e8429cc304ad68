/** Turns one group of fused ops into steps, by a backend's table of kernels. */

import type { Op, Value } from '../../ir/graph.js';
import { Scalar } from '../../ir/scalar.js';
import { composed } from '../../kernels/loops/nest.js';
import type { Epilogue } from '../../kernels/matmul.js';
import type { OpenView } from '../../kernels/schedule.js';
import type { Size } from '../../kernels/sizes/tape.js';
import { reshapedView } from '../../kernels/views.js';
import { type Fused, type FusionRules, fuse, type Group, toNest } from './fusion.js';
import type { OpenSizes } from './open-sizes.js';
import type { KernelRegistry } from './registry.js';
import type { Recorder } from './steps.js';

export interface LoweringRules<S> extends FusionRules {
  readonly kernels: KernelRegistry<S>;
  isResult(value: Value): boolean;
}

/** It keeps all that does not depend on sizes. */
export class Lowering<S extends Recorder<unknown>> {
  /** The op that has a recipe of its own, if there is one. The others are its epilogue. */
  readonly #head: Op | undefined;
  readonly #fused: Fused | undefined;
  readonly #epilogue: readonly Scalar[] = [];
  #halves: Lowering<S>[] | undefined;
  #passes: Lowering<S>[] | undefined;

  constructor(
    private readonly group: Group,
    private readonly rules: LoweringRules<S>,
  ) {
    const head = group.ops.find((op) => rules.roleOf(op) === 'anchor' || rules.roleOf(op) === 'alone');
    const rest = group.ops.filter((op) => op !== head);
    this.#head = head;
    if (rest.length === 0) return;
    this.#fused = toNest(group, rest, rules.roleOf, rules.isResult, head?.outputs[0]);
    const symbols = this.#fused.operands.map(({ dtype }, position) => Scalar.input(position, dtype));
    if (head) this.#epilogue = composed(this.#fused.nest.steps, symbols);
  }

  /** `views` has what the group reads, and gets what it computes. */
  lower(s: S, sizes: OpenSizes, views: Map<Value, OpenView>): void {
    const head = this.#head;
    const viewOf = (value: Value) => views.get(value) as OpenView;
    const give = (values: readonly Value[], made: readonly OpenView[]) => {
      for (const [position, value] of values.entries())
        views.set(value, reshapedView(made[position], sizes.dimsOf(value)) as OpenView);
    };
    if (!this.#fused) {
      give((head as Op).outputs, this.#lowerHead(s, sizes, views));
      return;
    }
    const { nest, operands, outputs } = this.#fused;
    const read = head ? [...head.inputs.filter((input) => input !== undefined), ...operands.slice(1)] : operands;
    if (this.group.ops.length > 1 && !this.rules.kernels.canBind(s, [...read, ...outputs])) {
      this.#halves ??= this.#split({ mostOps: Math.ceil(this.group.ops.length / 2) });
      for (const half of this.#halves) half.lower(s, sizes, views);
      return;
    }
    if (head) {
      give(
        outputs,
        this.#lowerHead(s, sizes, views, { operands: operands.slice(1).map(viewOf), results: this.#epilogue }),
      );
      return;
    }
    const sized = { ...nest, dims: this.group.shape.map((dim) => sizes.dim(dim)) };
    const made = this.rules.kernels.runNest(s, sized, operands.map(viewOf), outputs.every(this.rules.isResult));
    if (made) {
      give(outputs, made);
      return;
    }
    this.#passes ??= this.#split({ continuesReductions: false });
    for (const pass of this.#passes) pass.lower(s, sizes, views);
  }

  #split(stricter: Partial<FusionRules>): Lowering<S>[] {
    const rules = { ...this.rules, ...stricter };
    return fuse(this.group.ops, rules).map((group) => new Lowering(group, rules));
  }

  #lowerHead(
    s: S,
    sizes: OpenSizes,
    views: ReadonlyMap<Value, OpenView>,
    epilogue?: Epilogue<Size>,
  ): readonly OpenView[] {
    const op = this.#head as Op;
    const inputs = op.inputs.map((input) => input && views.get(input));
    const entry = this.rules.kernels.entryFor(op, op.inputs);
    if (entry) return entry.lower(s, op, inputs as OpenView[], { sizes, epilogue });
    const fallback = {
      op,
      inputs: inputs.map((view) => view && s.dense(view)),
      outputs: op.outputs.map((output) => s.allocate(output.dtype, sizes.dimsOf(output))),
    };
    const touches = [
      ...fallback.inputs.flatMap((view) => (view ? [{ view, access: 'read' } as const] : [])),
      ...fallback.outputs.map((view) => ({ view, access: 'write' }) as const),
    ];
    s.record({ fallback, touches });
    return fallback.outputs;
  }
}
