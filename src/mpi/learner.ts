/** A learner that has a share of each batch. Its passes give what one process would have for the whole of it. */
import { fail } from '../ir/errors.js';
import { mixKey } from '../ir/random.js';
import { sameShape } from '../ir/shape.js';
import { type Data, Tensor } from '../ir/tensor.js';
import { bytesOf, tensorOf, tensorOfBytes } from '../ir/tensor-tools.js';
import { finish, settled, type Task } from '../runtime/task.js';
import { type Batch, copyBatch } from '../train/batches/batch.js';
import type { Dataset, Source } from '../train/batches/data.js';
import { joinRows } from '../train/batches/rows.js';
import { Learner, type Pass, type Purpose, type Request } from '../train/learner.js';
import { NO_CAUSE } from '../train/step/non-finite.js';
import type { BatchInput, Objective } from '../train/step/objective.js';
import type { BatchProgram } from '../train/step/programs.js';
import type { Setup } from '../train/step/setup.js';
import type { WeightPool } from '../train/weights/weight-pool.js';
import type { Summable } from './library.js';
import { type SharedProgram, type SharedStep, sharedEvaluation, sharedStep } from './programs.js';
import { Reports, reportOf, scalarsFor } from './reports.js';
import { sharedSource } from './shares.js';
import { type SumBuffer, sumBuffersFor } from './sum-buffers.js';
import type { World } from './world.js';

/** A rank without rows has an empty batch, or tensors whose first axis is. */
function hasRows(batch: Batch): boolean {
  const all = Object.values(batch);
  const withAxes = all.filter((x): x is Tensor => x instanceof Tensor && x.dims.length > 0);
  return withAxes.length > 0 ? withAxes[0].dims[0] > 0 : all.length > 0;
}

const toJson = (x: Tensor) => ({
  type: x.type,
  dims: x.dims,
  data: x.type === 'string' ? (x.data as string[]) : Buffer.from(bytesOf(x)).toString('base64'),
});

const fromJson = ({ type, dims, data }: ReturnType<typeof toJson>): Tensor =>
  typeof data === 'string' ? tensorOfBytes(type, Buffer.from(data, 'base64'), dims) : new Tensor('string', data, dims);

export class SharedLearner extends Learner {
  readonly #buffers: readonly SumBuffer[];

  constructor(
    readonly world: World,
    /** Tells the steps of a program's trainers apart. */
    private readonly title: string,
    setup: Setup,
    pool: WeightPool,
    seed: number,
  ) {
    const buffers = sumBuffersFor(setup, pool.engine.backend);
    super(setup, pool, seed, new Map(buffers.flatMap(({ variables }) => [...variables])));
    this.#buffers = buffers;
  }

  override dispose(): void {
    this.engine.afterPending(() => {
      for (const buffer of this.#buffers) buffer.dispose();
    });
    super.dispose();
  }

  protected override programFor(purpose: Purpose, objective: Objective): BatchProgram {
    if (purpose === 'predict') return super.programFor(purpose, objective);
    return purpose === 'train'
      ? sharedStep(this.setup, objective, this.store)
      : sharedEvaluation(objective, this.store);
  }

  override sourceOf(data: Dataset, batchSize: number | undefined, inputs: readonly BatchInput[]): Source {
    return sharedSource(this.world, super.sourceOf(data, batchSize, inputs), inputs);
  }

  /** Rank 0 draws what one process would. */
  protected override randomKey(): number {
    const { rank } = this.world;
    return rank === 0 ? super.randomKey() : mixKey(super.randomKey(), rank);
  }

  override *forWholeBatch(batch: Batch, find: () => Task<Tensor[]>): Task<Tensor[]> {
    const own = hasRows(batch) ? (yield* find()).map(toJson) : undefined;
    const shares = this.world.meet('the outputs of a batch', own).filter((share) => share !== undefined);
    return shares[0].map((first, position) => {
      const parts = shares.map((share) => share[position]);
      if (!parts.every(({ dims }) => sameShape(dims.slice(1), first.dims.slice(1))))
        fail('SHAPE_MISMATCH', 'A metric over the whole data needs rows of one shape on every rank.');
      return joinRows(parts.map(fromJson));
    });
  }

  protected override score(request: Request, batch: Batch): Task<Pass> {
    return request.purpose === 'train' ? this.#train(request, batch) : this.#evaluate(request, batch);
  }

  /** A rank without rows runs nothing: not every model takes an empty batch. */
  *#runOwn(request: Request, batch: Batch, execute?: Parameters<Learner['run']>[2]): Task<Pass> {
    if (hasRows(batch)) return yield* this.run(request, batch, execute);
    return {
      program: this.program(request.purpose, request.metrics, request.fetched),
      inputs: [],
      results: [],
      rows: 0,
    };
  }

  #meet(place: string, { program, rows }: Pass, values: readonly Data[]): Reports {
    const own = reportOf(rows, (program as SharedProgram).terms.length, values);
    return new Reports(this.world.meet(place, own), this.world.rank);
  }

  #finish(program: SharedProgram, reports: Reports): Task<Data[]> {
    const whole = program.terms.map((term, position) => tensorOf(term.type, reports.whole(term, position), term.dims));
    return this.engine.run(program.finish, whole);
  }

  *#evaluate(request: Request, batch: Batch): Task<Pass> {
    const pass = yield* this.#runOwn(request, batch);
    const reports = this.#meet(`an evaluation by ${this.title}`, pass, pass.results);
    return { ...pass, results: yield* this.#finish(pass.program as SharedProgram, reports), rows: reports.rows };
  }

  /** The place names all that must be alike for the ranks' updates to be. */
  #placeOfStep({ fetched = [] }: Request): string {
    const { steps, updates } = this.counters;
    const rates = this.setup.groups.map(({ rate }) => rate(updates));
    const outputs = fetched.length > 0 ? ` and the outputs ${fetched.join(', ')}` : '';
    return `step ${steps + 1} of ${this.title} with the learning rate ${rates.join(', ')}${outputs}`;
  }

  *#train(request: Request, given: Batch): Task<Pass> {
    if (request.fetched?.length && !hasRows(given))
      fail('INVALID_FEED', 'A step that gives outputs needs at least one row on each rank.');
    const { engine } = this;
    const counting = finish(
      this.#runOwn(request, given, (program, inputs) => engine.run((program as SharedStep).ahead, inputs)),
    );
    // The caller may write to its batch as soon as anything is waited for.
    const batch = counting instanceof Promise ? copyBatch(given) : given;
    const first = yield* settled(counting);
    const ahead = this.#meet(this.#placeOfStep(request), first, first.results);
    const scalars = first.rows > 0 ? scalarsFor(first.program as SharedStep, ahead) : [];
    const pass = yield* this.#runOwn(request, batch, ({ job }, inputs) =>
      (this.fronts ?? engine).run(job, [...inputs, ...scalars]),
    );
    const program = pass.program as SharedStep;
    const [, ...terms] = pass.results;
    const fetched = terms.splice(program.terms.length) as Tensor[];

    for (const buffer of this.#buffers) {
      if (pass.rows > 0) yield* buffer.load();
      else buffer.bytes().fill(0);
    }
    const reports = this.#meet('the sum of the gradients', pass, terms);
    for (const buffer of this.#buffers) this.world.sum(buffer.bytes(), buffer.type);
    const sources = program.fetches.filter((source) => source !== 'finish');
    for (const [position, x] of fetched.entries())
      if (sources[position] === 'sum') this.world.sum(bytesOf(x), x.type as Summable);
    for (const buffer of this.#buffers) buffer.store();

    const results = yield* this.#finish(program, reports);
    const finished = results.splice(results.length - (program.fetches.length - sources.length));
    for (const source of program.fetches) results.push((source === 'finish' ? finished : fetched).shift() as Data);
    return { program, inputs: [...pass.inputs, ...scalars], results, rows: reports.rows };
  }

  /** All ranks have the sum that is not finite. Each looks at its own rows, and the first to find the cause tells it. */
  protected override *explain(pass: Pass): Task<string> {
    const own = pass.inputs.length > 0 ? yield* super.explain(pass) : NO_CAUSE;
    const causes = this.world.meet('the search for a number that is not finite', own);
    const rank = causes.findIndex((cause) => cause !== NO_CAUSE);
    return rank < 0 ? NO_CAUSE : `Rank ${rank}: ${causes[rank]}`;
  }
}
