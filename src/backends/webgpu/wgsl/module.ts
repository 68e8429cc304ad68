/** Completes a shader, once it is known which of its ports are the same memory. */
import { withLibrary } from './library.js';
import { type Port, WORKGROUP_SIZE } from './shader.js';

/** A launch whose memory has no place yet. */
export interface ShaderCall {
  /** For profiles. */
  readonly name: string;
  readonly shared: string;
  readonly body: string;
  readonly ports: readonly Port[];
  readonly sizes: readonly number[];
  readonly groups: number;
  readonly mayFail: boolean;
  readonly flops: number;
}

/** The contents of the uniform. `stepsLeft` tells which step failed: the first one has the most. */
export const uniformWords = ({ groups, sizes }: ShaderCall, stepsLeft: number): number[] => [
  0,
  stepsLeft,
  groups,
  ...sizes,
];

/**
 * `memories` has one item for each port. WebGPU forbids two bindings of memory that is written, so ports that are updated
 * in place share one. The bindings are the uniform, then those that this gives, then the failure flag if there is one.
 */
export function moduleOf<Memory>(call: ShaderCall, memories: readonly Memory[]): { code: string; bound: Memory[] } {
  const bound = [...new Set(memories)];
  const variables = bound.map((memory, i) => {
    const ports = call.ports.filter((_, port) => memories[port] === memory);
    const access = ports.some(({ isWritten }) => isWritten) ? 'read_write' : 'read';
    return `var<storage, ${access}> buffer${i}: array<${ports[0].element}>`;
  });
  if (call.mayFail) variables.push('var<storage, read_write> failure: atomic<u32>');
  const code = `${call.ports.some(({ element }) => element === 'f16') ? 'enable f16;' : ''}
struct Sizes { zero: u32, stepsLeft: u32, groups: u32, ${call.sizes.map((_, i) => `n${i}: i32`).join(', ')} }
${['var<uniform> sizes: Sizes', ...variables].map((text, i) => `@group(0) @binding(${i}) ${text};`).join('\n')}
${call.shared}
@compute @workgroup_size(${WORKGROUP_SIZE})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
let group = i32(id.x + grid.x * (id.y + grid.y * id.z));
let thread = i32(local);
if (u32(group) >= sizes.groups) { return; }
${call.body.replace(/\bport(\d+)/g, (_, port) => `buffer${bound.indexOf(memories[Number(port)])}`)}
}`;
  return { code: withLibrary(code), bound };
}
