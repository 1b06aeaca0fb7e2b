import { present } from './errors.ts';

/** Turns the calls made in one turn of the microtask queue into one call of `run`. */
export function batched<Item, Result>(run: (items: Item[]) => Promise<Result[]>): (item: Item) => Promise<Result> {
  let open: { items: Item[]; results: Promise<Result[]> } | undefined;
  return async (item) => {
    if (!open) {
      const items: Item[] = [];
      const results = Promise.resolve().then(() => {
        open = undefined;
        return run(items);
      });
      open = { items, results };
    }
    const index = open.items.push(item) - 1;
    return present((await open.results)[index]);
  };
}
