/** From kernels to function addresses: through memory, the disk cache, or the compiler. One for each process. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fail, OnnxgradError } from '../../ir/errors.js';
import { type Kernel, TARGETS } from '../../kernels/language/index.js';
import { type Launch, missingKernels } from '../cpu/device.js';
import { defaultCacheFolder, digest, KernelCache, withScratchFolder } from './cache.js';
import { type Compiler, compile, FLAGS, findCompiler, LIBRARY_SUFFIX, type NativeTargetName } from './compiler.js';
import { availableCores } from './cores.js';
import { emitC } from './emit.js';
import { prelude } from './prelude.js';
import { RUNTIME_SOURCE } from './runtime-source.js';

/** The part of koffi that is used. It is optional, so its own types may not be installed. */
interface Koffi {
  load(path: string): { func(declaration: string): unknown };
  address(memory: ArrayBufferView): bigint;
}

type RunArguments = [launches: Uint8Array, count: number, threads: number, times: Float64Array | null];

interface Runtime {
  run: ((...args: RunArguments) => number) & {
    async(...args: [...RunArguments, (error: Error | null, failed: number) => void]): void;
  };
  find(path: string, name: string): number | bigint;
  preferLargePages(address: number, bytes: number): void;
}

/** Less source than this compiles faster than a second compiler starts. */
const LEAST_UNIT_CHARACTERS = 6000;

interface Source {
  readonly kernel: Kernel;
  readonly key: string;
  readonly text: string;
}

/** Deals sources into units of about equal length, one for each compiler that is worth starting. */
function deal(sources: readonly Source[]): Source[][] {
  const length = (unit: readonly Source[]) => unit.reduce((sum, { text }) => sum + text.length, 0);
  const count = Math.min(availableCores(), sources.length, Math.ceil(length(sources) / LEAST_UNIT_CHARACTERS));
  const units = Array.from({ length: count }, (): Source[] => []);
  for (const source of sources.toSorted((a, b) => b.text.length - a.text.length)) {
    units.reduce((shortest, unit) => (length(unit) < length(shortest) ? unit : shortest)).push(source);
  }
  return units;
}

export class Toolchain {
  readonly runtime: Runtime;
  readonly #addresses = new Map<NativeTargetName, Map<string, number | bigint>>();

  constructor(
    readonly koffi: Koffi,
    readonly compiler: Compiler,
    readonly cache: KernelCache,
  ) {
    const command = [...compiler.command, ...FLAGS, '-pthread'];
    const key = digest([compiler.identity, command, RUNTIME_SOURCE].join('\n'));
    const open = (path: string): Runtime => {
      const library = koffi.load(path);
      const run = library.func('int run(void *, int, int, void *)') as Runtime['run'];
      const find = library.func('uintptr_t find(const char *, const char *)') as Runtime['find'];
      // This keeps the library loaded after koffi lets go of it, while its threads still wait in it.
      find(path, 'run');
      const preferLargePages = library.func('void prefer_large_pages(int64_t, int64_t)') as Runtime['preferLargePages'];
      return { run, find, preferLargePages };
    };
    const cached = cache.find(key);
    const libraries = process.platform === 'linux' ? ['-ldl'] : [];
    this.runtime = cached
      ? open(cached)
      : withScratchFolder((folder) =>
          open(this.#keep([key], compile(command, [RUNTIME_SOURCE], libraries, folder)[0], folder)),
        );
  }

  /** The address of each kernel by its key, including those of these launches. */
  link(target: NativeTargetName, launches: readonly Pick<Launch, 'kernel'>[]): ReadonlyMap<string, number | bigint> {
    const addresses = this.#addresses.get(target) ?? new Map<string, number | bigint>();
    this.#addresses.set(target, addresses);
    const kernels = missingKernels(launches, addresses);
    if (kernels.length === 0) return addresses;

    const command = [...this.compiler.command, ...FLAGS, ...(this.compiler.targets.get(target) ?? [])];
    const header = prelude(TARGETS[target]);
    const setting = digest([this.compiler.identity, command, header].join('\n'));
    const load = ({ kernel, key }: Source, path: string | undefined) => {
      const address = path && this.runtime.find(path, `kernel_${key}`);
      if (address) addresses.set(kernel.key, address);
      return Boolean(address);
    };
    const sources = kernels.map((kernel) => {
      const text = emitC(kernel.build(TARGETS[target]));
      return { kernel, text, key: digest(setting + text) };
    });
    const units = deal(sources.filter((source) => !load(source, this.cache.find(source.key))));
    if (units.length === 0) return addresses;

    // Kernels with different keys can come out as the same C.
    const texts = units.map(
      (unit) => header + [...new Set(unit.map(({ key, text }) => `int kernel_${key}${text}`))].join(''),
    );
    withScratchFolder((folder) => {
      compile(command, texts, ['-lm'], folder).forEach((library, unit) => {
        const keys = units[unit].map(({ key }) => key);
        const path = this.#keep(keys, library, folder);
        if (!units[unit].every((source) => load(source, path))) fail('BACKEND_UNAVAILABLE', `Cannot load ${path}.`);
      });
    });
    return addresses;
  }

  /** Puts a library where it can be loaded: in the cache, or else in the scratch folder. */
  #keep(keys: readonly string[], library: Uint8Array, scratch: string): string {
    const cached = this.cache.save(keys, library);
    if (cached) return cached;
    const path = join(scratch, digest(library) + LIBRARY_SUFFIX);
    writeFileSync(path, library);
    return path;
  }
}

async function start(): Promise<Toolchain> {
  try {
    // A name that is no literal keeps the type checker from demanding an optional package. Bundlers must leave it too.
    const optional = 'koffi';
    const koffi: Koffi = (await import(/* webpackIgnore: true */ /* @vite-ignore */ optional)).default;
    return new Toolchain(koffi, findCompiler(), new KernelCache(defaultCacheFolder()));
  } catch (cause) {
    if (cause instanceof OnnxgradError) throw cause;
    const message = `The native backend cannot start: ${(cause as Error).message}`;
    throw new OnnxgradError('BACKEND_UNAVAILABLE', message, { cause });
  }
}

let toolchain: Promise<Toolchain> | undefined;

export function sharedToolchain(): Promise<Toolchain> {
  toolchain ??= start();
  return toolchain;
}
