import { opName } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { installOpMethod, methodName, removeMethod } from '../../ir/op-methods.js';
import type { RegisteredOp } from './upgrade.js';

/** The newest opset of the default domain that is known here. */
export const NEWEST_OPSET = 29;
/** Programs may define ops, or methods, with the names of those that came in this opset or later. */
const FIRST_YIELDING_OPSET = 28;

const byName = new Map<string, RegisteredOp>();
const keyOf = (domain: string | undefined, type: string): string =>
  `${domain === 'ai.onnx' ? '' : (domain ?? '')}::${type}`;

/** The built-in ops that give way to a program's own. No expansion may call their methods. */
const yielding = new Set<RegisteredOp>();
const yieldingMethods = new Set<string | false>();

/** Lets models with these ops load, and gives every builder a method for each. */
export function registerOps(classes: readonly RegisteredOp[]): void {
  for (const opClass of classes) {
    const { definition } = opClass;
    const key = keyOf(definition.domain, definition.type);
    const earlier = byName.get(key);
    if (earlier === opClass) continue;
    if (earlier && !yielding.has(earlier)) fail('NAME_CLASH', `another op is registered as ${opName(definition)}.`);
    const method = methodName(definition);
    if (method && yieldingMethods.delete(method)) removeMethod(method);
    installOpMethod(opClass);
    byName.set(key, opClass);
  }
}

/** As `registerOps`, but a program that had to define one of the newer or rarer ops itself keeps working. */
export function registerBuiltIn(classes: readonly RegisteredOp[]): void {
  const fresh = classes.filter((opClass) => !yielding.has(opClass));
  registerOps(fresh);
  for (const opClass of fresh) {
    const { since, method } = opClass.definition;
    if (method !== false && since[0] < FIRST_YIELDING_OPSET) continue;
    yielding.add(opClass);
    yieldingMethods.add(methodName(opClass.definition));
  }
}

/** One class serves all of an op's versions: its `upgrade` reads the older ones. */
export function findOp(domain: string, type: string, opset: number): RegisteredOp | undefined {
  const opClass = byName.get(keyOf(domain, type));
  return opClass && opClass.definition.since[0] <= opset ? opClass : undefined;
}

export const registeredOps = (): RegisteredOp[] => [...byName.values()];
