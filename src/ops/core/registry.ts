import { opName } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { installOpMethod } from '../../ir/op-methods.js';
import type { RegisteredOp } from './upgrade.js';

/** The newest opset of the default domain that is known here. */
export const NEWEST_OPSET = 27;

const byName = new Map<string, RegisteredOp>();
const keyOf = (domain: string | undefined, type: string): string =>
  `${domain === 'ai.onnx' ? '' : (domain ?? '')}::${type}`;

/** Lets models with these ops load, and gives every builder a method for each. */
export function registerOps(classes: readonly RegisteredOp[]): void {
  for (const opClass of classes) {
    const key = keyOf(opClass.definition.domain, opClass.definition.type);
    if (byName.get(key) === opClass) continue;
    if (byName.has(key)) fail('NAME_CLASH', `another op is registered as ${opName(opClass.definition)}.`);
    installOpMethod(opClass);
    byName.set(key, opClass);
  }
}

/** One class serves all of an op's versions: its `upgrade` reads the older ones. */
export function findOp(domain: string, type: string, opset: number): RegisteredOp | undefined {
  const opClass = byName.get(keyOf(domain, type));
  return opClass && opClass.definition.since[0] <= opset ? opClass : undefined;
}

export const registeredOps = (): RegisteredOp[] => [...byName.values()];
