export { startUpkeep, type UpkeepOptions } from './background/upkeep.ts';
export { clusterDirectory, type Directory, localDirectory } from './compute/workers.ts';
export { httpDoor } from './http/door.ts';
export { Server, type ServerOptions } from './server.ts';
export { type TcpDoor, tcpDoor } from './tcp/door.ts';
