/** Replaces one of Node's functions. The new one keeps its name, its length and what `promisify` looks for. */
export function wrap(
  holder: object,
  name: string,
  around: (call: () => unknown, args: unknown[], self: unknown) => unknown,
  when?: () => boolean,
): void {
  const original = Reflect.get(holder, name);
  function wrapper(this: unknown, ...args: unknown[]) {
    // Each frame here pushes one of the cell's out of a traceback.
    if (when && !when()) return Reflect.apply(original, this, args);
    return around(() => Reflect.apply(original, this, args), args, this);
  }
  const { prototype: _, ...properties } = Object.getOwnPropertyDescriptors(original);
  Reflect.set(holder, name, Object.defineProperties(wrapper, properties));
}
