/** One WebAssembly memory, shared out in blocks. A process can have only so many memories, and many executors. */
import { fail, OnnxgradError } from '../../ir/errors.js';
import { SLACK_BYTES } from '../../kernels/language/index.js';
import { BLOCK_ALIGNMENT, type MemoryBlock } from '../cpu/device.js';
import { MOST_PAGES, PAGE_BYTES } from './module.js';

interface Range {
  start: number;
  end: number;
}

/** Growing is slow, so it goes in steps of at least this many pages. */
const LEAST_GROWTH = 64;

/** An engine reserves addresses for a memory's greatest size. Phones and limited processes have only so many. */
const PAGE_LIMITS = [MOST_PAGES, MOST_PAGES / 2, MOST_PAGES / 4, MOST_PAGES / 16, MOST_PAGES / 64];

function largestMemory(shared: boolean): { memory: WebAssembly.Memory; pages: number } {
  let cause: unknown;
  for (const pages of PAGE_LIMITS) {
    try {
      return { memory: new WebAssembly.Memory({ initial: 1, maximum: pages, shared }), pages };
    } catch (error) {
      cause = error;
    }
  }
  const message = `WebAssembly gets no memory here, as under \`ulimit -v\`: ${(cause as Error).message}`;
  throw new OnnxgradError('BACKEND_UNAVAILABLE', message, { cause });
}

export class Heap {
  readonly memory: WebAssembly.Memory;
  readonly #mostPages: number;
  /** In order, and never adjacent. The last one runs to the end of the address space. */
  readonly #gaps: Range[];
  readonly #live = new WeakMap<MemoryBlock, Range>();
  readonly #forgotten = new FinalizationRegistry<Range>((range) => this.#release(range));
  /** Memory from here on has never been handed out, and so is zero. */
  #untouched = 0;

  constructor(readonly shared: boolean) {
    const { memory, pages } = largestMemory(shared);
    this.memory = memory;
    this.#mostPages = pages;
    this.#gaps = [{ start: PAGE_BYTES, end: pages * PAGE_BYTES - SLACK_BYTES }];
  }

  allocate(byteLength: number): MemoryBlock {
    const size = Math.max(1, Math.ceil(byteLength / BLOCK_ALIGNMENT)) * BLOCK_ALIGNMENT;
    const position = this.#gaps.findIndex(({ start, end }) => end - start >= size);
    if (position < 0) {
      const mebibytes = (this.#mostPages * PAGE_BYTES) / 2 ** 20;
      fail('OUT_OF_MEMORY', `Cannot allocate ${byteLength} bytes within WebAssembly's ${mebibytes} MiB.`);
    }
    const gap = this.#gaps[position];
    const range = { start: gap.start, end: gap.start + size };
    // Any block may serve as the slack of the one before it.
    this.#reach(range.end + SLACK_BYTES);
    gap.start = range.end;
    if (gap.start === gap.end) this.#gaps.splice(position, 1);
    const used = Math.min(range.end, this.#untouched) - range.start;
    if (used > 0) new Uint8Array(this.memory.buffer, range.start, used).fill(0);
    this.#untouched = Math.max(this.#untouched, range.end);

    const block = { address: range.start, byteLength };
    this.#live.set(block, range);
    this.#forgotten.register(block, range, block);
    return block;
  }

  free(block: MemoryBlock): void {
    const range = this.#live.get(block);
    if (!range) return;
    this.#live.delete(block);
    this.#forgotten.unregister(block);
    this.#release(range);
  }

  bytes(block: MemoryBlock, byteOffset: number, byteLength: number): Uint8Array {
    if (!this.#live.has(block)) fail('DISPOSED', 'This memory has been freed.');
    return new Uint8Array(this.memory.buffer, block.address + byteOffset, byteLength);
  }

  #reach(end: number): void {
    const pages = this.memory.buffer.byteLength / PAGE_BYTES;
    const lacking = Math.ceil(end / PAGE_BYTES) - pages;
    if (lacking <= 0) return;
    try {
      this.memory.grow(Math.min(Math.max(lacking, LEAST_GROWTH), this.#mostPages - pages));
    } catch (cause) {
      throw new OnnxgradError('OUT_OF_MEMORY', `WebAssembly's memory cannot grow to ${end} bytes.`, { cause });
    }
  }

  #release({ start, end }: Range): void {
    const gaps = this.#gaps;
    let position = gaps.findLastIndex((gap) => gap.end <= start) + 1;
    const merged = { start, end };
    if (gaps[position]?.start === end) merged.end = gaps.splice(position, 1)[0].end;
    if (gaps[position - 1]?.end === start) merged.start = gaps.splice(--position, 1)[0].start;
    gaps.splice(position, 0, merged);
  }
}
