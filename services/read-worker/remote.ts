/** A read worker across the network: both ends of each call. */
import type { TableScan } from '#parts';
import type { ExplainRequest, Fragment, QueryResult, ReadOptions, ReadStatistics, ReadWorker } from '#planner';
import type { Method, Reply, RpcClient } from '#rpc';

type Head = Pick<QueryResult, 'route'> & { readonly statistics?: ReadStatistics };

const replyOf = ({ body, ...head }: QueryResult): Reply<Head> => ({ value: head, body });

export function readWorkerMethods(worker: ReadWorker): Record<string, Method> {
  return {
    select: async ([fragment, options]: [Fragment, ReadOptions], _, signal) =>
      replyOf(await worker.select(fragment, options, signal)),
    describe: async ([fragment, format]: [Fragment, string], _, signal) =>
      replyOf(await worker.describe(fragment, format, signal)),
    explain: async ([fragment, request]: [Fragment, ExplainRequest], _, signal) => ({
      value: await worker.explain(fragment, request, signal),
    }),
    preload: async ([table]: [TableScan], _, signal) => ({ value: await worker.preload(table, signal) }),
  };
}

export function remoteReadWorker(client: RpcClient, url: string): ReadWorker {
  async function result(method: string, args: unknown[], signal: AbortSignal): Promise<QueryResult> {
    const { value, body } = await client.stream<Head, ReadStatistics>(url, method, args, { signal });
    async function* withStatistics() {
      const atEnd = yield* body;
      return value.statistics ?? atEnd;
    }
    return { route: value.route, body: withStatistics() };
  }
  return {
    select: (fragment, options, signal) => result('select', [fragment, options], signal),
    describe: (fragment, format, signal) => result('describe', [fragment, format], signal),
    explain: (fragment, request, signal) => client.call(url, 'explain', [fragment, request], { signal }),
    preload: (table, signal) => client.call(url, 'preload', [table], { signal }),
  };
}
