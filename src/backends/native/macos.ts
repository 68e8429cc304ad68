/**
 * macOS, which no test runs.
 *
 * Code goes into plain pages, and not into those of `MAP_JIT`. To write to those, a thread switches all of them from
 * executable to writable, V8's own included, and so it could not return to JavaScript between the switch and the copy.
 */
import { fail } from '../../ir/errors.js';
import type { Koffi } from './koffi.js';
import { posixSystem } from './posix.js';
import type { System } from './system.js';

/** The clock is `CLOCK_UPTIME_RAW`. */
const CONSTANTS = { MAP_ANONYMOUS: 0x1000, SIG_SETMASK: 3, STEADY_CLOCK: 8 };
const CS_OPS_STATUS = 0;
const CS_ENFORCEMENT = 0x1000;
const CS_RUNTIME = 0x1_0000;
const UTF8 = 0x0800_0100;
/** Either lets a hardened program run unsigned code. Node's own builds have them. */
const ENTITLEMENTS = ['allow-unsigned-executable-memory', 'disable-executable-page-protection'].map(
  (name) => `com.apple.security.cs.${name}`,
);

function isHardened(koffi: Koffi): boolean {
  const status = new Uint32Array(1);
  const csops = koffi.load(null).func('int csops(int, unsigned int, void *, size_t)');
  return (
    csops(process.pid, CS_OPS_STATUS, status, status.byteLength) !== 0 ||
    (status[0] & (CS_ENFORCEMENT | CS_RUNTIME)) !== 0
  );
}

function isEntitled(koffi: Koffi, entitlement: string): boolean {
  const framework = (name: string) => koffi.load(`/System/Library/Frameworks/${name}.framework/${name}`);
  const foundation = framework('CoreFoundation');
  const security = framework('Security');
  const task = security.func('void *SecTaskCreateFromSelf(void *)')(null);
  const name = foundation.func('void *CFStringCreateWithCString(void *, const char *, uint32_t)')(
    null,
    entitlement,
    UTF8,
  );
  const value = task && security.func('void *SecTaskCopyValueForEntitlement(void *, void *, void *)')(task, name, null);
  const isTrue = !!value && !!foundation.func('bool CFBooleanGetValue(void *)')(value);
  for (const object of [value, name, task]) if (object) foundation.func('void CFRelease(void *)')(object);
  return isTrue;
}

export function macosSystem(koffi: Koffi): System {
  // The hardened runtime may let `mprotect` succeed, and then kill the process at the first instruction. So ask first.
  if (isHardened(koffi) && !ENTITLEMENTS.some((entitlement) => isEntitled(koffi, entitlement))) {
    fail('BACKEND_UNAVAILABLE', `This program may not run code that it generates: it lacks ${ENTITLEMENTS[0]}.`);
  }
  const libc = koffi.load(null);
  return {
    ...posixSystem(koffi, CONSTANTS, libc.func('void sys_icache_invalidate(intptr_t, size_t)')),
    preferLargePages() {},
    hasDotProduct() {
      const answer = new Int32Array(1);
      const sysctl = libc.func('int sysctlbyname(const char *, void *, void *, void *, size_t)');
      sysctl('hw.optional.arm.FEAT_DotProd', answer, BigUint64Array.of(BigInt(answer.byteLength)), null, 0);
      return answer[0] !== 0;
    },
  };
}
