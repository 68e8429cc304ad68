/** Wraps function bodies in a WebAssembly module, which exports them by their positions. */
import { LIBRARY_FUNCTIONS, type LoopProgram } from '../../kernels/language/program.js';
import { type Code, emitFunction, flatten } from './emit.js';
import { unsigned, VALUE_TYPES } from './opcodes.js';

export const PAGE_BYTES = 65536;
/** All that 32-bit addresses reach. */
export const MOST_PAGES = 65536;

export type KernelFunction = (args: number, begin: number, end: number, thread: number) => number;

const SECTIONS = { types: 1, imports: 2, functions: 3, exports: 7, code: 10 };
const TYPES = { kernel: 0, unary: 1, binary: 2 };
const HEADER = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];

const list = (items: readonly Code[]): Code => [unsigned(items.length), items];
const text = (name: string): Code => list([...name].map((letter) => letter.charCodeAt(0)));
const section = (id: number, items: readonly Code[]): Code => [id, list(flatten(list(items)))];
const functionType = (parameters: Code[], result: Code): Code => [0x60, list(parameters), list([result])];

export function encodeModule(programs: readonly LoopProgram[], shared: boolean): Uint8Array<ArrayBuffer> {
  const { i32, f64 } = VALUE_TYPES;
  const types = [functionType([i32, i32, i32, i32], i32), functionType([f64], f64), functionType([f64, f64], f64)];
  const library = LIBRARY_FUNCTIONS.map((name) => {
    const type = name === 'pow' || name === 'fmod' ? TYPES.binary : TYPES.unary;
    return [text(name === 'fmod' ? 'host' : 'Math'), text(name), 0, type];
  });
  const memory = [text('host'), text('memory'), 2, shared ? 3 : 1, 0, unsigned(MOST_PAGES)];
  const functions = programs.map(() => TYPES.kernel);
  const exported = programs.map((_, position) => [text(`${position}`), 0, unsigned(library.length + position)]);
  const bodies = programs.map((program) => list(emitFunction(program)));
  return Uint8Array.from(
    flatten([
      HEADER,
      section(SECTIONS.types, types),
      section(SECTIONS.imports, [...library, memory]),
      section(SECTIONS.functions, functions),
      section(SECTIONS.exports, exported),
      section(SECTIONS.code, bodies),
    ]),
  );
}

export function instantiate(module: WebAssembly.Module, memory: WebAssembly.Memory): KernelFunction[] {
  const host = { memory, fmod: (a: number, b: number) => a % b };
  const imports = { Math: Math as unknown as WebAssembly.ModuleImports, host };
  return Object.values(new WebAssembly.Instance(module, imports).exports) as KernelFunction[];
}
