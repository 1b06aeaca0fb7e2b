export { type Door, type DoorOptions, openHttpDoor } from './http/door.ts';
export { Server } from './server.ts';
