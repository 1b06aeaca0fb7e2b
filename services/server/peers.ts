import type { Catalog } from '#catalog';
import { type RpcClient, Unreachable } from '#rpc';

/** Calls a method of every server, this one too, and gives their answers. A server that is gone gives none. */
export type AskServers = <T>(method: string, args: unknown, signal: AbortSignal) => Promise<T[]>;

export function serversOf(catalog: Catalog, client: RpcClient): AskServers {
  return async <T>(method: string, args: unknown, signal: AbortSignal) => {
    const ask = (url: string) =>
      client.call<T>(url, method, args, { signal }).then(
        (value) => [value],
        (error) => (error instanceof Unreachable ? [] : Promise.reject(error)),
      );
    const servers = catalog.members().filter(({ role }) => role === 'server');
    return (await Promise.all(servers.map(({ url }) => ask(url)))).flat() as T[];
  };
}
