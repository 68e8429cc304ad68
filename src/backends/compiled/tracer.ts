/** Runs the recipes of a segment's tasks on sizes that stay open, and lists what they ask for. */

import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { type Dim, normalizeAxis } from '../../ir/shape.js';
import type { OpenView } from '../../kernels/schedule.js';
import { constantKey } from '../../ops/keys.js';
import { isState, type State, type Variable, type VariablePorts } from '../../runtime/backend.js';
import { type SizeTensor, sizeTensorOf } from '../../runtime/sizes/sizes.js';
import { type Action, denseLayout, type Region, type Statement } from './actions.js';
import type { Emitter } from './emitter.js';
import { type Store, storeInPlace } from './in-place.js';
import type { OpenSizes } from './open-sizes.js';
import { Rows } from './rows.js';
import { CONSTANT, EVERY_RUN, FROM_SIZES, type Recorder } from './steps.js';
import type { KernelTask, LoopTask, TaskList } from './tasks.js';
import { shortened } from './template.js';

export interface Trace<Call> {
  /** They compute the constants that have no data. */
  readonly setUp: readonly Action<Call>[];
  readonly everyRun: readonly Statement<Call>[];
  /** Dense and row-major, for those that are no variables. */
  readonly inputs: readonly Region[];
  readonly outputs: readonly Region[];
  /** The size tensors, which are written as inputs are. */
  readonly uploads: readonly { readonly region: Region; readonly tensor: SizeTensor }[];
}

/** A constant lies in the same way in every trace. */
export type ConstantRegions = Map<Value, Region>;

export class Tracer<Call, S extends Recorder<Call>> {
  readonly #rows: Rows<Call, S>;
  readonly #regions = new Map<Value, Region>();
  readonly #variables = new Map<Variable | State, Region>();
  readonly #uploads: Trace<Call>['uploads'][number][] = [];
  /** The results that are made from the state that they go to, each with that state's region. */
  readonly #appended = new Map<Op, Region>();

  constructor(
    private readonly emitter: Emitter<Call, S>,
    private readonly sizes: OpenSizes,
    private readonly constants: ConstantRegions,
    private readonly without: ReadonlySet<string>,
  ) {
    this.#rows = new Rows(emitter, without);
  }

  trace({ graph, tasks }: TaskList<S>, { reads, writes }: VariablePorts): Trace<Call> {
    const { emitter } = this;
    for (const [position, input] of graph.inputs.entries()) {
      const variable = reads[position];
      this.#regions.set(input, variable ? this.#regionIn(variable, input) : this.#allocate(input));
    }
    const targets = graph.outputs.map(
      (output, position) => writes[position] && this.#regionIn(writes[position], output),
    );
    for (const [position, { producer }] of graph.outputs.entries()) {
      const state = writes[position];
      if (!isState(state) || !producer || this.without.has('in-place')) continue;
      const [first] = producer.inputs;
      if (first?.uses.length === 1 && reads[graph.inputs.indexOf(first)] === state)
        this.#appended.set(producer, targets[position] as Region);
    }
    this.#traceAll(tasks);

    const overwritten = targets.filter((target) => target !== undefined);
    const results = this.#keptFrom(graph.outputs, targets, overwritten);
    const outputs = results.flatMap((result, i) => (targets[i] ? [] : emitter.dense(result, opsOf(graph.outputs[i]))));
    const stores = results.flatMap((from, i) => (targets[i] ? { from, to: targets[i] } : []));
    // A state stays as it was if the run fails, so it is written only at the end.
    this.#store(stores, !writes.some(isState));
    return {
      setUp: emitter.statements[CONSTANT] as Action<Call>[],
      everyRun: [...emitter.statements[FROM_SIZES], ...emitter.statements[EVERY_RUN]],
      inputs: graph.inputs.filter((_, position) => !reads[position]).map((input) => this.#regionOf(input)),
      outputs,
      uploads: this.#uploads,
    };
  }

  #allocate(value: Value, level?: number): Region {
    return this.emitter.allocate(value.dtype, this.sizes.dimsOf(value), level);
  }

  #regionIn(variable: Variable | State, value: Value): Region {
    const dims = this.sizes.dimsOf(value);
    let whole = this.#variables.get(variable);
    if (!whole) {
      whole = this.emitter.allocate(value.dtype, isState(variable) ? this.sizes.roomOf(variable) : dims);
      whole.allocation.variable = variable;
      this.#variables.set(variable, whole);
    }
    return { ...whole, layout: denseLayout(value.dtype, dims, whole.layout.dims) };
  }

  #regionOf(value: Value): Region {
    const known = this.#regions.get(value) ?? this.constants.get(value);
    if (known) return known;
    const { constant } = value;
    if (constant) {
      const region = this.emitter.allocate(constant.type, constant.dims, CONSTANT, shortened(constantKey(constant)));
      region.allocation.data = constant;
      this.constants.set(value, region);
      return region;
    }
    const region = this.#allocate(value, EVERY_RUN);
    this.#uploads.push({ region, tensor: sizeTensorOf(value) as SizeTensor });
    this.#regions.set(value, region);
    return region;
  }

  #traceAll(tasks: TaskList<S>['tasks']): void {
    for (const task of tasks) {
      if ('loop' in task) this.#traceLoop(task);
      else if (task.form.append && this.#appended.has(task.ops[0])) this.#append(task);
      else if (!this.#viewsRow(task.ops[0])) this.#traceKernel(task);
    }
  }

  /** Says whether an op needs no kernel, since it only picks the row of a trip. */
  #viewsRow(op: Op): boolean {
    if (!isOp(op, 'Gather')) return false;
    const [stack, index] = op.inputs.map((input) => this.#regionOf(input as Value));
    const row = this.#rows.read(stack, normalizeAxis(op.attrs.axis, stack.layout.dims.length), index, op);
    if (row) this.#regions.set(op.outputs[0], row);
    return !!row;
  }

  #traceKernel({ form, ops, operands, outputs }: KernelTask<S>): void {
    const lower = (s: S, given: readonly OpenView[]) => {
      const views = new Map(form.operands.map((value, position) => [value, given[position]]));
      form.lowering.lower(s, this.sizes, views);
      return form.outputs.map((value) => views.get(value) as OpenView);
    };
    const regions = operands.map((value) => this.#regionOf(value));
    const results = this.emitter.emit({ key: `${form.id}`, level: form.level, lower }, regions, ops);
    for (const [position, output] of outputs.entries()) this.#regions.set(output, results[position]);
  }

  #append({ form, ops: [op] }: KernelTask<S>): void {
    const whole = this.#appended.get(op) as Region;
    const lower = (s: S, [target, ...inputs]: readonly OpenView[]) => {
      form.append?.(s, op, inputs, target);
      return [];
    };
    const regions = [whole, ...op.inputs.map((input) => this.#regionOf(input as Value))];
    this.emitter.emit({ key: `append ${form.id}`, level: form.level, lower }, regions, [op]);
    this.#regions.set(op.outputs[0], whole);
  }

  #traceLoop({ loop, body, level }: LoopTask<S>): void {
    const { emitter } = this;
    const { inputs, outputs } = body.graph;
    const count = loop.carriedCount;
    const results = loop.outputs.map((output) => this.#allocate(output));
    const carried = results.slice(0, count);
    for (const [position, input] of loop.inputs.entries()) {
      const given = this.#regionOf(input as Value);
      if (position < count) emitter.copy(given, carried[position], [loop]);
      this.#regions.set(inputs[position], position < count ? { ...carried[position], level: level + 1 } : given);
    }
    const isUsed = (value: Value) => value.uses.length > 0 || value.graph.outputs.includes(value);
    const stacked: number[] = [];
    for (const [position, output] of loop.outputs.entries()) {
      if (position < count || !isUsed(output)) continue;
      const isTwin = (other: number) =>
        outputs[other] === outputs[position] && loop.reversed[other - count] === loop.reversed[position - count];
      const twin = stacked.find(isTwin);
      if (twin === undefined) stacked.push(position);
      else results[position] = results[twin];
    }
    const statements = emitter.loopBody(() => {
      this.#traceAll(body.tasks);
      const counter = this.#regionOf(inputs[1]);
      for (const position of stacked)
        this.#rows.write(
          this.#regionOf(outputs[position]),
          results[position],
          counter,
          loop.reversed[position - count],
          loop,
        );
      const next = this.#keptFrom(outputs.slice(0, count), carried, carried);
      this.#store(
        next.map((from, position) => ({ from, to: carried[position] })),
        true,
      );
    });
    emitter.statements[level].push({
      body: statements,
      going: carried[0].allocation,
      stacks: stacked.map((position) => results[position].allocation),
      trips: loop.isCounted ? this.sizes.dim(loop.limit as Dim) : undefined,
    });
    for (const [position, output] of loop.outputs.entries()) this.#regions.set(output, results[position]);
  }

  /** The regions of results. One that lies in memory which is about to be overwritten is copied out of it first. */
  #keptFrom(
    values: readonly Value[],
    targets: readonly (Region | undefined)[],
    overwritten: readonly Region[],
  ): Region[] {
    const endangered = new Set(overwritten.map(({ allocation }) => allocation));
    return values.map((value, position) => {
      const region = this.#regionOf(value);
      if (!endangered.has(region.allocation) || isSame(region, targets[position])) return region;
      const kept = this.#allocate(value);
      this.emitter.copy(region, kept, opsOf(value));
      return kept;
    });
  }

  #store(stores: readonly Store[], mayBeInPlace: boolean): void {
    const { emitter } = this;
    const needed = stores.filter(({ from, to }) => !isSame(from, to));
    const isInPlace = mayBeInPlace && !this.without.has('in-place');
    const copies = isInPlace ? storeInPlace(emitter.statements[emitter.level], emitter.level, needed) : needed;
    for (const { from, to } of copies) emitter.copy(from, to, []);
  }
}

const opsOf = ({ producer }: Value): Op[] => (producer ? [producer] : []);
const isSame = (region: Region, other: Region | undefined): boolean =>
  region.allocation === other?.allocation && region.layout.key === other.layout.key;
