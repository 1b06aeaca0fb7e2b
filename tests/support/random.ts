/** A seeded source of choices. SEED picks another sequence, and ROUNDS multiplies the length of a property test. */
export const seed = Number(process.env.SEED ?? 1);
export const rounds = (usual: number) => usual * Number(process.env.ROUNDS ?? 1);

export function randomOf(start: number) {
  let state = (start * 2_654_435_761) % 2 ** 31 || 1;
  const below = (bound: number) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % bound;
  };
  const pick = <T>(items: readonly T[]): T => items[below(items.length)] as T;
  return {
    below,
    pick,
    chance: (percent: number) => below(100) < percent,
    /** Calls one of the functions. */
    oneOf: <T>(...makers: (() => T)[]): T => pick(makers)(),
    some: <T>(min: number, max: number, make: () => T): T[] => Array.from({ length: min + below(max - min + 1) }, make),
  };
}
