import { fail, OnnxgradError, quote, suggest } from '../ir/errors.js';
import type { Backend, BackendFactory, BackendName, BackendOptions } from './backend.js';

const factories = new Map<BackendName, BackendFactory>();
const NAMES: readonly string[] = ['auto', 'native', 'wasm', 'webgpu', 'reference'];
/** What `auto` tries, in order. A GPU pays only for large models, so it has to be asked for. */
const AUTOMATIC: readonly BackendName[] = ['native', 'wasm', 'reference'];

/** Each entry point hands in the backends that its platform has. */
export function provideBackends(provided: Partial<Record<BackendName, BackendFactory>>): void {
  for (const [name, factory] of Object.entries(provided)) factories.set(name as BackendName, factory);
}

async function start(name: BackendName, options: BackendOptions): Promise<Backend> {
  const factory =
    factories.get(name) ?? fail('BACKEND_UNAVAILABLE', `The ${name} backend does not exist on this platform.`);
  return factory(options);
}

/** Also gives the reason for each faster backend that `auto` passed over. */
export async function chooseBackend(
  name: BackendName | 'auto',
  options: BackendOptions,
): Promise<{ backend: Backend; reasons: string[] }> {
  if (!NAMES.includes(name))
    fail('INVALID_ARGUMENT', `There is no backend ${quote(String(name))}. ${suggest(String(name), NAMES)}`);
  const { threads } = options;
  if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1)) {
    fail('INVALID_ARGUMENT', `threads must be a whole number from 1 up, not ${threads}.`);
  }
  const reasons: string[] = [];
  for (const candidate of name === 'auto' ? AUTOMATIC : [name]) {
    try {
      return { backend: await start(candidate, options), reasons };
    } catch (error) {
      if (name !== 'auto' || !(error instanceof OnnxgradError) || error.code !== 'BACKEND_UNAVAILABLE') throw error;
      reasons.push(error.message);
    }
  }
  return fail('BACKEND_UNAVAILABLE', reasons.join(' '));
}
