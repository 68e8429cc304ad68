import type { Koffi } from './koffi.js';
import { posixSystem } from './posix.js';
import type { System } from './system.js';

const CONSTANTS = { MAP_ANONYMOUS: 0x20, SIG_SETMASK: 2, STEADY_CLOCK: 1 };
const MADV_HUGEPAGE = 14;
const LARGE_PAGE_BYTES = 2 ** 21;
const AT_HWCAP = 16;
const HWCAP_ASIMDDP = 1 << 20;

export function linuxSystem(koffi: Koffi): System {
  const libc = koffi.load(null);
  const madvise = libc.func('int madvise(intptr_t, size_t, int)');
  // On x86-64, the cache of instructions sees every store by itself.
  const clearCache =
    process.arch === 'arm64' ? koffi.load('libgcc_s.so.1').func('void __clear_cache(intptr_t, intptr_t)') : undefined;
  return {
    ...posixSystem(koffi, CONSTANTS, (address, bytes) => clearCache?.(address, address + bytes)),
    preferLargePages(address, bytes) {
      const first = Math.ceil(address / LARGE_PAGE_BYTES);
      const last = Math.floor((address + bytes) / LARGE_PAGE_BYTES);
      if (first < last) madvise(first * LARGE_PAGE_BYTES, (last - first) * LARGE_PAGE_BYTES, MADV_HUGEPAGE);
    },
    hasDotProduct: () => (libc.func('uint32_t getauxval(uintptr_t)')(AT_HWCAP) & HWCAP_ASIMDDP) !== 0,
  };
}
