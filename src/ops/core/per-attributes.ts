/** Remembers what is worked out from an op's attributes. Copies of an op share theirs, so it is done once for all. */
export function perAttributes<A extends object, T>(make: (attributes: A) => T): (attributes: A) => T {
  const made = new WeakMap<A, T>();
  return (attributes) => {
    if (!made.has(attributes)) made.set(attributes, make(attributes));
    return made.get(attributes) as T;
  };
}
