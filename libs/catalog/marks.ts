/** Unlike a claim, a mark outlives the process that made it. */
import { randomUUID } from 'node:crypto';
import type { Marks } from './api.ts';
import type { Backend } from './backend.ts';
import { decode, encode } from './format.ts';
import type { Leases } from './leases.ts';

const markMsMax = 7 * 86_400_000;

export function marksOf({ kv, keys, sameCatalog, now }: Backend, leases: Leases): Marks {
  const get = async (name: string) => {
    const key = keys.marks + name;
    return (await kv.read(key)).entries.find((entry) => entry.key === key)?.value;
  };
  return {
    get,
    async add(name) {
      const [key, value] = [keys.marks + name, encode({ timeMs: now(), nonce: randomUUID() })];
      let isOurs = false;
      await leases.persist(async () => {
        const revision = await kv.write({ expect: { ...sameCatalog, [key]: 0 }, put: { [key]: value } });
        isOurs = revision !== undefined || (await get(name)) === value;
        return true;
      });
      return isOurs ? value : undefined;
    },
    async remove(name, value) {
      const key = keys.marks + name;
      let isRemoved = false;
      await leases.persist(async () => {
        isRemoved = (await kv.write({ expect: { ...sameCatalog, [key]: value }, delete: [key] })) !== undefined;
        return true;
      });
      return isRemoved;
    },
  };
}

export async function removeOldMarks({ kv, keys, now }: Backend): Promise<void> {
  for (const { key, value } of (await kv.read(keys.marks)).entries) {
    const { timeMs } = decode<{ timeMs: number }>(value, `The catalog key ${key}`);
    if (timeMs + markMsMax < now()) await kv.write({ expect: { [key]: value }, delete: [key] });
  }
}
