export { RpcClient, Unreachable } from './client.ts';
export { type Method, type Reply, withQueryId } from './protocol.ts';
export { RpcServer } from './server.ts';
