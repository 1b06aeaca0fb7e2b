/** A write worker across the network: both ends of each call. */
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { type ErrorJson, QueryError } from '#common';
import type { DataInsert, Destination, Fragment, MergeRequest, SmallInsert, WriteWorker, Written } from '#planner';
import type { Method, RpcClient } from '#rpc';

/** The data of a group travels end to end, after the arguments. */
type Member = Omit<SmallInsert, 'data'> & { readonly bytes: number };

export function writeWorkerMethods(worker: WriteWorker): Record<string, Method> {
  return {
    insertData: async ([to, insert, format]: [Destination, DataInsert, string], data, signal) => ({
      value: await worker.insertData(to, insert, format, data, signal),
    }),
    async insertGroup([to, members]: [Destination, Member[]], data, signal) {
      const all = await buffer(data);
      let end = 0;
      const inserts = members.map(({ bytes, ...insert }) => {
        end += bytes;
        return { ...insert, data: all.subarray(end - bytes, end) };
      });
      return { value: await worker.insertGroup(to, inserts, signal) };
    },
    insertQuery: async ([to, insert, source]: [Destination, DataInsert, Fragment], _, signal) => ({
      value: await worker.insertQuery(to, insert, source, signal),
    }),
    insertSelect: async ([to, insert, source]: [Destination, DataInsert, Fragment], _, signal) => ({
      value: await worker.insertSelect(to, insert, source, signal),
    }),
    merge: async ([to, request]: [Destination, MergeRequest], _, signal) => ({
      value: await worker.merge(to, request, signal),
    }),
    countMatches: async ([source]: [Fragment], _, signal) => ({ value: await worker.countMatches(source, signal) }),
  };
}

export function remoteWriteWorker(client: RpcClient, url: string): WriteWorker {
  return {
    insertData: (to, insert, format, data, signal) =>
      client.call(url, 'insertData', [to, insert, format], { data, signal }),
    async insertGroup(to, inserts, signal) {
      const members = inserts.map(({ data, ...insert }): Member => ({ ...insert, bytes: data.length }));
      const data = Readable.from([Buffer.concat(inserts.map((insert) => insert.data))]);
      type Result = Written & { outcomes: (number | ErrorJson)[] };
      const { outcomes, ...written } = await client.call<Result>(url, 'insertGroup', [to, members], { data, signal });
      return {
        ...written,
        outcomes: outcomes.map((outcome) => (typeof outcome === 'number' ? outcome : QueryError.fromJSON(outcome))),
      };
    },
    insertQuery: (to, insert, source, signal) => client.call(url, 'insertQuery', [to, insert, source], { signal }),
    insertSelect: (to, insert, source, signal) => client.call(url, 'insertSelect', [to, insert, source], { signal }),
    merge: (to, request, signal) => client.call(url, 'merge', [to, request], { signal }),
    countMatches: (source, signal) => client.call(url, 'countMatches', [source], { signal }),
  };
}
