/** The system's MPI library, through koffi. Open MPI and MPICH have the same functions, and other kinds of handle. */
import { fail, OnnxgradError, quote } from '../ir/errors.js';

/** The part of koffi that is used. It is optional, so its own types may not be installed. */
interface Koffi {
  config(settings: object): unknown;
  load(path: string, options: { global: boolean }): SharedLibrary;
}

interface SharedLibrary {
  func(declaration: string): (...args: unknown[]) => number;
  symbol(name: string): unknown;
}

export type Summable = 'float32' | 'float64';

/** What a family of libraries has for MPI's constants. */
interface Handles extends Record<Summable | 'world' | 'byte' | 'sum', unknown> {
  readonly type: string;
  readonly inPlace: number;
  readonly ignoredStatus: number;
}

/** Intel MPI, MVAPICH and Cray's MPI have these too. */
const MPICH_HANDLES: Handles = {
  type: 'int',
  world: 0x44000000,
  byte: 0x4c00010d,
  float32: 0x4c00040a,
  float64: 0x4c00080b,
  sum: 0x58000003,
  inPlace: -1,
  ignoredStatus: 1,
};

function handlesOf(library: SharedLibrary): Handles {
  try {
    return {
      type: 'void *',
      world: library.symbol('ompi_mpi_comm_world'),
      byte: library.symbol('ompi_mpi_byte'),
      float32: library.symbol('ompi_mpi_float'),
      float64: library.symbol('ompi_mpi_double'),
      sum: library.symbol('ompi_mpi_op_sum'),
      inPlace: 1,
      ignoredStatus: 0,
    };
  } catch {
    return MPICH_HANDLES;
  }
}

const THREAD_FUNNELED = 1;
/** A sum goes in pieces of which each rank adds up this much. More leaves the cache, and took over twice as long. */
const BYTES_FOR_A_RANK = 2 ** 21;
/** MPI's counts are 32-bit, and a library may take scratch memory of a message's size. */
const LARGEST_MESSAGE = 2 ** 26;
/** A rank that has waited for longer sleeps between its looks, and leaves its core to those that still work. */
const SPIN_MILLISECONDS = 0.5;
/** Each sleep is this share of the wait so far, so that waking late costs little. */
const NAP_SHARE = 1 / 64;
const LONGEST_NAP_MILLISECONDS = 5;

const NEVER_SET = new Int32Array(new SharedArrayBuffer(4));

function* piecesOf(bytes: Uint8Array, length: number): Generator<Uint8Array> {
  for (let start = 0; start < bytes.length; start += length) yield bytes.subarray(start, start + length);
}

/** Each method returns once all ranks have called it. No call gives an error: MPI's default is to end the job. */
export interface Collectives {
  readonly rank: number;
  readonly size: number;
  /** `all` has a slot of one size for each rank. Each has filled its own, and gets those of the others. */
  gather(all: Uint8Array): void;
  /** Replaces the numbers by their sums over all ranks. */
  sum(bytes: Uint8Array, type: Summable): void;
  /** Replaces the bytes by those of rank 0. */
  broadcast(bytes: Uint8Array): void;
  finalize(): void;
}

function start(library: SharedLibrary): Collectives {
  const handles = handlesOf(library);
  const { world, byte } = handles;
  const declare = (declaration: string) => library.func(`int MPI_${declaration.replaceAll('handle', handles.type)}`);
  const gather = declare('Iallgather(intptr_t, int, handle, void *, int, handle, handle, void *)');
  const test = declare('Test(void *, void *, intptr_t)');
  const reduce = declare('Allreduce(intptr_t, void *, int, handle, handle, handle)');
  const broadcast = declare('Bcast(void *, int, handle, int, handle)');
  const request = new BigUint64Array(new ArrayBuffer(8));
  const answer = new Int32Array(new ArrayBuffer(4));
  const ask = (name: string) => {
    declare(`${name}(handle, void *)`)(world, answer);
    return answer[0];
  };
  const isDone = () => {
    test(request, answer, handles.ignoredStatus);
    return answer[0] !== 0;
  };

  declare('Init_thread(void *, void *, int, void *)')(null, null, THREAD_FUNNELED, answer);
  const size = ask('Comm_size');
  return {
    rank: ask('Comm_rank'),
    size,
    gather(all) {
      gather(handles.inPlace, 0, byte, all, all.length / size, byte, world, request);
      for (const began = performance.now(); !isDone(); ) {
        const waited = performance.now() - began;
        if (waited > SPIN_MILLISECONDS)
          Atomics.wait(NEVER_SET, 0, 0, Math.min(waited * NAP_SHARE, LONGEST_NAP_MILLISECONDS));
      }
    },
    sum(bytes, type) {
      const width = type === 'float32' ? 4 : 8;
      for (const piece of piecesOf(bytes, Math.min(size * BYTES_FOR_A_RANK, LARGEST_MESSAGE)))
        reduce(handles.inPlace, piece, piece.length / width, handles[type], handles.sum, world);
    },
    broadcast(bytes) {
      for (const piece of piecesOf(bytes, LARGEST_MESSAGE)) broadcast(piece, piece.length, byte, 0, world);
    },
    finalize() {
      // Over TCP, MPICH 4.0 hangs if one rank has closed its connections before another has begun to.
      declare('Barrier(handle)')(world);
      declare('Finalize()')();
    },
  };
}

const isMac = process.platform === 'darwin';
const fileOf = (name: string, version: number) => (isMac ? `${name}.${version}.dylib` : `${name}.so.${version}`);
const OPEN_MPI = [fileOf('libmpi', 40)];
const MPICH = [fileOf('libmpich', 12), fileOf('libmpi', 12)];

/** A library can only join the jobs of its own kind of launcher, which shows in the environment. */
function candidates({ ONNXGRAD_MPI_LIBRARY, OMPI_COMM_WORLD_SIZE, PMI_SIZE }: NodeJS.ProcessEnv): string[] {
  if (ONNXGRAD_MPI_LIBRARY) return [ONNXGRAD_MPI_LIBRARY];
  if (OMPI_COMM_WORLD_SIZE) return OPEN_MPI;
  return PMI_SIZE ? [...MPICH, ...OPEN_MPI] : [...OPEN_MPI, ...MPICH];
}

/** MPI's start goes deep: koffi's smaller stack for asynchronous calls does not hold it. */
const STACK_BYTES = 2 ** 24;

async function loadKoffi(): Promise<Koffi> {
  // A name that is no literal keeps the type checker from demanding an optional package. Bundlers must leave it too.
  const optional = 'koffi';
  const { default: koffi }: { default: Koffi } = await import(
    /* webpackIgnore: true */ /* @vite-ignore */ optional
  ).catch((cause) => {
    throw new OnnxgradError('BACKEND_UNAVAILABLE', 'MPI needs the package koffi: npm install koffi.', { cause });
  });
  try {
    koffi.config({ sync_stack_size: STACK_BYTES });
  } catch {
    // The size is fixed once any library is loaded. The default is enough for Open MPI 4 and MPICH 4.
  }
  return koffi;
}

const HOW_TO_INSTALL =
  'Install Open MPI or MPICH, as with `apt install openmpi-bin` or `apt install mpich`, or on a cluster load its module. ' +
  'ONNXGRAD_MPI_LIBRARY names a library in another place.';

function openFirst(koffi: Koffi, paths: readonly string[]): { path: string; library: SharedLibrary } {
  const reasons: string[] = [];
  for (const path of paths) {
    try {
      // Open MPI's plug-ins look for its symbols.
      const library = koffi.load(path, { global: true });
      library.symbol('MPI_Init_thread');
      return { path, library };
    } catch (error) {
      reasons.push(`\n  ${path}: ${(error as Error).message}`);
    }
  }
  return fail('BACKEND_UNAVAILABLE', `No MPI library was found. ${HOW_TO_INSTALL}${reasons.join('')}`);
}

/** Joins the job that this process was started in. Without one, it is a job of one rank. */
export async function joinJob(): Promise<Collectives> {
  const { env } = process;
  // UCX, which many MPIs use, tries its memory hooks by growing the C heap by a page and shrinking it again. Where V8's
  // code lies right behind the heap, only the shrinking works, and a page that is in use is lost.
  env.UCX_MEM_EVENTS ??= 'no';
  const { path, library } = openFirst(await loadKoffi(), candidates(env));
  const started = Number(env.OMPI_COMM_WORLD_SIZE ?? env.PMI_SIZE ?? env.SLURM_STEP_NUM_TASKS ?? 1);
  const collectives = start(library);
  if (collectives.size === 1 && started > 1) {
    collectives.finalize();
    const advice = 'Use the mpirun that came with it, or srun with --mpi=pmix, or set ONNXGRAD_MPI_LIBRARY.';
    fail('BACKEND_UNAVAILABLE', `${started} ranks were started, but ${quote(path)} sees only this one. ${advice}`);
  }
  return collectives;
}
