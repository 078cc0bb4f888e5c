/** Replaces one of Node's functions. The new one keeps its name, its length and what `promisify` looks for. */
export function wrap(
  holder: object,
  name: string,
  around: (call: () => unknown, args: unknown[], self: unknown) => unknown,
): void {
  const original = Reflect.get(holder, name);
  function wrapper(this: unknown, ...args: unknown[]) {
    return around(() => Reflect.apply(original, this, args), args, this);
  }
  const { prototype: _, ...properties } = Object.getOwnPropertyDescriptors(original);
  Reflect.set(holder, name, Object.defineProperties(wrapper, properties));
}
