/** This processor under this system, with the code that has been generated for it. All devices share one. */
import { fail, OnnxgradError } from '../../ir/errors.js';
import { type Kernel, type Link, type Subroutine, TARGETS } from '../../kernels/language/index.js';
import type { Block } from '../../kernels/language/program.js';
import { armPrimitives } from '../machine/arm/primitives.js';
import { armProcessor } from '../machine/arm/processor.js';
import type { Instruction } from '../machine/code.js';
import { compile, encode, FUNCTION_ALIGNMENT } from '../machine/compile.js';
import { x86Primitives, x86Queries } from '../machine/x86/primitives.js';
import { x86Processor } from '../machine/x86/processor.js';
import { type NativeTargetName, x86Targets } from './features.js';
import { type Callable, functionAt, type Koffi, loadKoffi } from './koffi.js';
import { linuxSystem } from './linux.js';
import { macosSystem } from './macos.js';
import { Pool } from './pool.js';
import { invoke, Routine } from './routine.js';
import { runProgram } from './run.js';
import type { System } from './system.js';
import { windowsSystem } from './windows.js';

/** Turns kernels into functions. */
export interface Linker {
  /** The addresses of kernels by their keys. */
  readonly addresses: Map<string, number>;
  link(kernels: readonly Kernel[]): number[];
}

const SYSTEMS: Partial<Record<string, (koffi: Koffi) => System>> = {
  linux: linuxSystem,
  darwin: macosSystem,
  win32: windowsSystem,
};

export class Host {
  /** What this processor runs, best first. */
  readonly targets: readonly NativeTargetName[];
  /** Runs the program whose header it is given. */
  readonly run: Callable;
  readonly #isX86 = process.arch === 'x64';
  readonly #isWindows = process.platform === 'win32';
  readonly #linkers = new Map<NativeTargetName, Linker>();

  constructor(
    readonly koffi: Koffi,
    readonly system: System,
  ) {
    this.targets = this.#findTargets();
    const primitives = this.#installEach(this.#isX86 ? x86Primitives(this.#isWindows) : armPrimitives());
    const [target] = this.targets;
    const routine = (body: (r: Routine) => void) =>
      this.#install([this.#compile(Routine.build(TARGETS[target], primitives, body), target)])[0];
    const pool = new Pool(system);
    const workerEntry = routine((r) => pool.work(r));
    this.run = functionAt(
      koffi,
      routine((r) => runProgram(r, pool, system.threads, workerEntry)),
    );
  }

  linkerFor(target: NativeTargetName): Linker {
    const linker = this.#linkers.get(target) ?? this.#newLinker(target);
    this.#linkers.set(target, linker);
    return linker;
  }

  #newLinker(target: NativeTargetName): Linker {
    const addresses = new Map<string, number>();
    const link = (kernels: readonly Subroutine[]) =>
      this.#install(kernels.map((kernel) => this.#compile(kernel.build(TARGETS[target], call).body, target)));
    const call: Link = (code, subroutine, args) => {
      const address = addresses.get(subroutine.key) ?? link([subroutine])[0];
      addresses.set(subroutine.key, address);
      const callee = code.define('int64', false, { kind: 'constant', value: BigInt(address) });
      invoke(code, { kind: 'invoke', operands: [callee, ...args], inSlots: true });
    };
    return { addresses, link };
  }

  #findTargets(): NativeTargetName[] {
    if (!this.#isX86) return this.system.hasDotProduct() ? ['neonDot', 'neon'] : ['neon'];
    const addresses = this.#installEach(x86Queries(this.#isWindows));
    const queries = {
      cpuid: functionAt(this.koffi, addresses.cpuid),
      xgetbv: functionAt(this.koffi, addresses.xgetbv),
    };
    return x86Targets((instruction, eax) => {
      const registers = Uint32Array.of(eax, 0, 0, 0);
      queries[instruction](registers);
      return registers;
    });
  }

  #compile(body: Block, name: NativeTargetName): Uint8Array {
    const processor = this.#isX86 ? x86Processor(TARGETS[name], this.#isWindows) : armProcessor(TARGETS[name]);
    return encode(compile(body, processor, this.system.mathFunction));
  }

  /** Puts functions into one run of pages, and gives their addresses. */
  #install(functions: readonly Uint8Array[]): number[] {
    const starts = [0];
    for (const { length } of functions) {
      starts.push(starts[starts.length - 1] + Math.ceil(length / FUNCTION_ALIGNMENT) * FUNCTION_ALIGNMENT);
    }
    const image = new Uint8Array(starts.pop() as number);
    for (const [position, bytes] of functions.entries()) image.set(bytes, starts[position]);
    const address = this.system.install(image);
    return starts.map((start) => address + start);
  }

  #installEach<Name extends string>(functions: Readonly<Record<Name, readonly Instruction[]>>): Record<Name, number> {
    const names = Object.keys(functions) as Name[];
    const addresses = this.#install(names.map((name) => encode({ code: functions[name] })));
    return Object.fromEntries(names.map((name, position) => [name, addresses[position]])) as Record<Name, number>;
  }
}

async function start(): Promise<Host> {
  const { platform, arch } = process;
  const openSystem = SYSTEMS[platform];
  if (!openSystem || (arch !== 'x64' && arch !== 'arm64')) {
    fail(
      'BACKEND_UNAVAILABLE',
      `The native backend runs on Linux, macOS and Windows with x64 or arm64, and not on ${platform} with ${arch}.`,
    );
  }
  try {
    const koffi = await loadKoffi();
    return new Host(koffi, openSystem(koffi));
  } catch (cause) {
    if (cause instanceof OnnxgradError) throw cause;
    const message = `The native backend cannot start: ${(cause as Error).message}`;
    throw new OnnxgradError('BACKEND_UNAVAILABLE', message, { cause });
  }
}

let host: Promise<Host> | undefined;

export function sharedHost(): Promise<Host> {
  host ??= start();
  return host;
}
