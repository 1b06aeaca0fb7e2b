interface Store<K, V> {
  get(key: K): V | undefined;
  set(key: K, value: NoInfer<V>): unknown;
}

export function memoize<K, V>(store: Store<K, V>, key: K, compute: () => NoInfer<V>): V {
  let value = store.get(key);
  if (value === undefined) {
    value = compute();
    store.set(key, value);
  }
  return value;
}

/** Callers share one computation, and a failure is forgotten so that the next one tries again. */
export function memoizeAsync<K, V>(
  store: Store<K, Promise<V>> & { delete(key: K): unknown },
  key: K,
  compute: () => Promise<V>,
): Promise<V> {
  return memoize(store, key, () => {
    const promise = compute();
    promise.catch(() => store.get(key) === promise && store.delete(key));
    return promise;
  });
}
