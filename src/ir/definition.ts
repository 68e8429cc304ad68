/** An op's definition as data, and the TypeScript types that follow from it. */
import type { AttributeSpecs, CamelCase } from './attributes.js';
import type { DType } from './dtype.js';

/** The domain of ops that exist only inside onnxgrad. They are saved as their expansions. */
export const INTERNAL_DOMAIN = 'onnxgrad';

/** What an op takes and gives. */
export interface OpDefinition {
  /** Left out for ONNX's default domain. */
  readonly domain?: string;
  readonly type: string;
  /** Each opset of the domain in which the op was added or changed, in rising order. */
  readonly since: readonly number[];
  /**
   * `'x: T'` is required, `'x?: T'` optional and `'...x: T'` variadic. After the colon comes a key of `types`, which
   * binds all its ports to one element type, or an element type, or `any` for any value, sequences included.
   */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly types?: Readonly<Record<string, readonly DType[]>>;
  /** By their ONNX names. */
  readonly attributes?: AttributeSpecs;
  /** Inputs whose values, not only shapes, decide the plan: axes, sizes, a branch to take. */
  readonly byValue?: readonly string[];
  /** Those of `byValue` that hold sizes, so that one plan serves all their values. @internal */
  readonly sizeInputs?: readonly string[];
  /** Inputs that older opsets gave as an attribute of the same name, each with the opset that changed it. */
  readonly movedToInput?: Readonly<Record<string, number>>;
  /** Declares that no gradient flows through the op, although it may take and give floats. */
  readonly noGradient?: boolean;
  /**
   * The op quantizes. Its integer results carry a float32 gradient, and its expansion is differentiated as if it did
   * not round.
   */
  readonly straightThrough?: boolean;
  /** The op gives other results on each run, so it is neither folded nor merged. */
  readonly random?: boolean;
  /** The name of its builder method, where that is not its type in camelCase. `false` gives it none. */
  readonly method?: string | false;
}

/** Keeps the literal types of a definition, from which those of attributes, inputs and builder methods derive. */
export const define = <const D extends OpDefinition>(definition: D): D => definition;

export interface PortSpec {
  readonly name: string;
  readonly optional: boolean;
  readonly variadic: boolean;
  readonly constraint: string;
}

const parsed = new Map<string, PortSpec>();

export function parsePort(text: string): PortSpec {
  let port = parsed.get(text);
  if (!port) {
    const [, dots, name, mark, constraint] = text.match(/^(\.\.\.)?(\w+)(\?)?: (\w+)$/) ?? [];
    if (!name) throw new TypeError(`"${text}" is no port: write "x: T", "x?: T" or "...x: T"`);
    port = { name, optional: mark !== undefined, variadic: dots !== undefined, constraint };
    parsed.set(text, port);
  }
  return port;
}

/** The port that the value at `position` belongs to. A variadic port takes all that are left. */
export function portAt(ports: readonly string[], position: number): PortSpec | undefined {
  const port = ports.length > 0 ? parsePort(ports[Math.min(position, ports.length - 1)]) : undefined;
  return position < ports.length || port?.variadic ? port : undefined;
}

export const opName = ({ domain, type }: Pick<OpDefinition, 'domain' | 'type'>): string =>
  domain && domain !== INTERNAL_DOMAIN ? `${domain}.${type}` : type;

type Specs<D extends OpDefinition> = D extends { attributes: infer A extends AttributeSpecs }
  ? A
  : Record<never, never>;
type Fallback<Spec> = Spec extends { fallback: infer T } ? T : never;

/** An op's attributes with their defaults filled in. */
export type Attributes<D extends OpDefinition> = {
  readonly [K in keyof Specs<D> as CamelCase<K>]: Fallback<Specs<D>[K]>;
};

/** An op's attributes as its maker gives them. */
export type GivenAttributes<D extends OpDefinition> = Partial<Attributes<D>> & {
  readonly [K in keyof Specs<D> as Specs<D>[K] extends { required: true } ? CamelCase<K> : never]: Fallback<
    Specs<D>[K]
  >;
};

type PortName<P> = P extends `...${infer N}:${string}` | `${infer N}?:${string}`
  ? N
  : P extends `${infer N}:${string}`
    ? N
    : never;

/** A record of a definition's inputs by name, each a `T`, or an `Any` where the port takes any value. */
export type NamedPorts<D extends OpDefinition, T, Any = T> = {
  readonly [P in D['inputs'][number] as PortName<P>]: P extends `...${string}`
    ? readonly (P extends `${string}: any` ? Any : T)[]
    : (P extends `${string}: any` ? Any : T) | (P extends `${string}?:${string}` ? undefined : never);
};
