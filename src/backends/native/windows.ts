import { fail } from '../../ir/errors.js';
import { type Koffi, symbolIn } from './koffi.js';
import type { System, Threads } from './system.js';

const MEM_COMMIT = 0x1000;
const MEM_RESERVE = 0x2000;
const PAGE_READWRITE = 0x04;
const PAGE_EXECUTE_READ = 0x20;
const CURRENT_PROCESS = -1;
const PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE = 43;

function windowsThreads(symbol: (name: string) => number, ticksPerSecond: number): Threads {
  return {
    now(r, ticks) {
      r.call(symbol('QueryPerformanceCounter'), ticks);
      return r.let(
        ticks
          .load()
          .cast('float64')
          .mul(1e3 / ticksPerSecond),
      );
    },
    yield: (r) => r.call(symbol('SwitchToThread')),
    lock: (r, mutex) => r.call(symbol('AcquireSRWLockExclusive'), mutex),
    unlock: (r, mutex) => r.call(symbol('ReleaseSRWLockExclusive'), mutex),
    wait: (r, condition, mutex, seconds) =>
      r.givesZero(symbol('SleepConditionVariableSRW'), condition, mutex, 1000 * seconds, 0).not(),
    wakeAll: (r, condition) => r.call(symbol('WakeAllConditionVariable'), condition),
    start(r, entry, argument) {
      const handle = r.call(symbol('CreateThread'), 0, 0, entry, argument, 0, 0);
      const hasStarted = handle.equal(0).not();
      r.if(hasStarted, () => r.call(symbol('CloseHandle'), handle));
      return hasStarted;
    },
  };
}

export function windowsSystem(koffi: Koffi): System {
  const kernel = koffi.load('kernel32.dll');
  const libc = koffi.load('ucrtbase.dll');
  const virtualAlloc = kernel.func('intptr_t VirtualAlloc(void *, size_t, uint32_t, uint32_t)');
  const virtualProtect = kernel.func('int VirtualProtect(intptr_t, size_t, uint32_t, void *)');
  const flush = kernel.func('int FlushInstructionCache(intptr_t, intptr_t, size_t)');
  const memcpy = libc.func('void memcpy(intptr_t, void *, size_t)');
  const frequency = new BigInt64Array(1);
  kernel.func('int QueryPerformanceFrequency(void *)')(frequency);
  const allocate = (bytes: number) =>
    virtualAlloc(null, bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE) ||
    fail('OUT_OF_MEMORY', `Cannot map ${bytes} bytes.`);
  return {
    threads: windowsThreads((name) => symbolIn(koffi, kernel, name), Number(frequency[0])),
    allocate,
    install(code) {
      const address = allocate(code.length);
      memcpy(address, code, code.length);
      if (!virtualProtect(address, code.length, PAGE_EXECUTE_READ, new Uint32Array(1))) {
        fail('BACKEND_UNAVAILABLE', 'The system does not let this process run code that it generates.');
      }
      flush(CURRENT_PROCESS, address, code.length);
      return address;
    },
    // Zeros are a free lock, and a condition that nobody waits for.
    initialize() {},
    mathFunction: (name) => symbolIn(koffi, libc, name),
    // Large pages need a privilege here.
    preferLargePages() {},
    hasDotProduct: () =>
      kernel.func('int IsProcessorFeaturePresent(uint32_t)')(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE) !== 0,
  };
}
