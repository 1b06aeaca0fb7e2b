/** A read worker across the network: both ends of each call. */
import { present } from '#common';
import type { TableScan } from '#parts';
import type { ExplainRequest, Fragment, QueryResult, ReadOptions, ReadStatistics, ReadWorker } from '#planner';
import type { Method, Reply, RpcClient } from '#rpc';
import { KeptScans, type SentScan, SentScans } from './kept-scans.ts';

type Head = Pick<QueryResult, 'route'> & { readonly statistics?: ReadStatistics };

const replyOf = ({ body, ...head }: QueryResult): Reply<Head> => ({ value: head, body });

export function readWorkerMethods(worker: ReadWorker): Record<string, Method> {
  const kept = new KeptScans();
  return {
    /** Answers null if it needs the scans in full. */
    async select([fragment, scans, options]: [Fragment, SentScan[], ReadOptions], _, signal) {
      const tables = kept.resolve(scans);
      return tables ? replyOf(await worker.select({ ...fragment, tables }, options, signal)) : { value: null };
    },
    describe: async ([fragment, format]: [Fragment, string], _, signal) =>
      replyOf(await worker.describe(fragment, format, signal)),
    explain: async ([fragment, request]: [Fragment, ExplainRequest], _, signal) => ({
      value: await worker.explain(fragment, request, signal),
    }),
    preload: async ([table]: [TableScan], _, signal) => ({ value: await worker.preload(table, signal) }),
  };
}

export function remoteReadWorker(client: RpcClient, url: string): ReadWorker {
  const sent = new SentScans();
  async function result(method: string, args: unknown[], signal: AbortSignal): Promise<QueryResult | undefined> {
    const { value, body } = await client.stream<Head | null, ReadStatistics>(url, method, args, { signal });
    if (!value) return undefined;
    const { route, statistics } = value;
    return body instanceof Uint8Array ? { route, body, statistics: present(statistics) } : { route, body };
  }
  async function select(fragment: Fragment, options: ReadOptions, signal: AbortSignal): Promise<QueryResult> {
    const { tables } = fragment;
    const send = (scans: SentScan[]) => result('select', [{ ...fragment, tables: [] }, scans, options], signal);
    const scans = tables.map((scan) => sent.describe(scan));
    const answer = await send(scans);
    sent.note(tables, scans, answer !== undefined);
    return answer ?? present(await send(tables.map((scan) => ({ scan }))));
  }
  return {
    select,
    describe: async (fragment, format, signal) => present(await result('describe', [fragment, format], signal)),
    explain: (fragment, request, signal) => client.call(url, 'explain', [fragment, request], { signal }),
    preload: (table, signal) => client.call(url, 'preload', [table], { signal }),
  };
}
