export { RpcClient } from './client.ts';
export { type Method, type Reply, Unreachable, withQueryId } from './protocol.ts';
export { RpcServer } from './server.ts';
