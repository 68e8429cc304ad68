/** Systems that will not run generated code, as stand-ins for koffi that answer for them. */
import { expect, test } from 'vitest';
import type { Koffi } from '../../src/backends/native/koffi.js';
import { linuxSystem } from '../../src/backends/native/linux.js';
import { macosSystem } from '../../src/backends/native/macos.js';
import { windowsSystem } from '../../src/backends/native/windows.js';

const UNAVAILABLE = expect.objectContaining({ code: 'BACKEND_UNAVAILABLE' });
const ADDRESS = 0x1_0000;

/** Functions without an answer give 0. */
function koffiWith(answers: Record<string, (...args: never[]) => unknown>): Koffi {
  const func = (declaration: string) => answers[/(\w+)\(/.exec(declaration)?.[1] as string] ?? (() => 0);
  return { load: () => ({ func }) } as unknown as Koffi;
}

test('a system that keeps pages from becoming executable makes the backend unavailable', () => {
  const koffi = koffiWith({
    mmap: () => ADDRESS,
    mprotect: () => -1,
    VirtualAlloc: () => ADDRESS,
    VirtualProtect: () => 0,
  });
  for (const open of [linuxSystem, macosSystem, windowsSystem]) {
    expect(() => open(koffi).install(new Uint8Array(1))).toThrow(UNAVAILABLE);
  }
});

test('on macOS, a hardened program needs the entitlement before any code is written', () => {
  const hardened = (entitlement: string) =>
    koffiWith({
      csops(_pid: number, _operation: number, status: Uint32Array) {
        status[0] = 0x1_0000;
        return 0;
      },
      SecTaskCreateFromSelf: () => ADDRESS,
      CFStringCreateWithCString: (_: null, text: string) => text,
      SecTaskCopyValueForEntitlement: (_: number, name: string) => (name === entitlement ? ADDRESS : null),
      CFBooleanGetValue: () => true,
      mmap: () => ADDRESS,
    });
  expect(() => macosSystem(hardened('com.apple.security.cs.allow-jit'))).toThrow(UNAVAILABLE);
  const entitled = macosSystem(hardened('com.apple.security.cs.allow-unsigned-executable-memory'));
  expect(entitled.install(new Uint8Array(1))).toBe(ADDRESS);
});
