import { QueryError } from '#common';
import { EmbeddedKv } from './embedded-kv.ts';
import type { Kv } from './kv.ts';

/** Opens a folder, or etcd's members as `http://HOST:2379[,more]`. */
export async function openKv(location: string, callMsMax?: number): Promise<Kv> {
  if (location !== '' && !location.includes('://')) return EmbeddedKv.open(location);

  const endpoints = location.split(',').map((endpoint) => endpoint.trim().replace(/\/$/, ''));
  if (!endpoints.every((endpoint) => /^https?:\/\/[^/@\s]+:\d+$/.test(endpoint) && URL.canParse(endpoint))) {
    // What was given is left out, since a URL can hold a password.
    throw new QueryError(
      'BAD_ARGUMENTS',
      'The catalog must be a folder, or etcd as http://HOST:PORT[,http://HOST:PORT]',
    );
  }
  // Loading gRPC would slow every start.
  const { EtcdKv } = await import('./etcd-kv.ts');
  return new EtcdKv(endpoints, callMsMax);
}
