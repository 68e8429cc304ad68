/** This process as a rank of its job. */
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { availableCores } from '../backends/native/cores.js';
import type { Model } from '../ir/model.js';
import type { Replicas, Trainer, TrainerOptions } from '../train/trainer.js';
import { joinJob } from './library.js';
import { SharedTrainer } from './trainer.js';
import { World } from './world.js';

/** Equal for ranks that may run on the same cores. Only Linux binds ranks to cores. */
function coresOfRank(): string {
  try {
    return `${hostname()} ${/^Cpus_allowed_list:(.*)$/m.exec(readFileSync('/proc/self/status', 'utf8'))?.[1]}`;
  } catch {
    return hostname();
  }
}

/** Ranks that were not bound to cores of their own divide those that they have. All take the least that any gets. */
function threadsFor(world: World): number {
  const ranks = world.meet('the start of MPI', { cores: coresOfRank(), count: availableCores() });
  const sharers = new Map<string, number>();
  for (const { cores } of ranks) sharers.set(cores, (sharers.get(cores) ?? 0) + 1);
  return Math.max(1, Math.floor(Math.min(...ranks.map(({ cores, count }) => count / (sharers.get(cores) as number)))));
}

export class MpiReplicas implements Replicas {
  readonly rank: number;
  readonly size: number;
  readonly #threads: number;
  #trainers = 0;

  constructor(readonly world: World) {
    this.rank = world.rank;
    this.size = world.size;
    this.#threads = threadsFor(world);
  }

  createTrainer<In, Out>(model: Model<In, Out>, options: TrainerOptions): Promise<Trainer<In, Out>> {
    const threads = options.threads ?? (options.share ? undefined : this.#threads);
    return SharedTrainer.join(this.world, `trainer ${++this.#trainers}`, model, { ...options, threads });
  }
}

async function start(): Promise<MpiReplicas> {
  const world = new World(await joinJob());
  let uncaught: unknown;
  process.on('uncaughtExceptionMonitor', (error) => {
    uncaught = error;
  });
  process.once('exit', (code) => world.leave(code === 0 ? undefined : uncaught));
  return new MpiReplicas(world);
}

let started: Promise<MpiReplicas> | undefined;

/** MPI can be started only once in a process. */
export function replicasOfJob(): Promise<MpiReplicas> {
  started ??= start();
  return started;
}
