import { setFlagsFromString } from 'node:v8';

let holders = 0;

/**
 * V8 counts fresh buffers toward the limit of its old generation. With little room, a stream of them sets off a full
 * collection every few megabytes, though a scavenge would free them all. The flag is not left on, because threads start
 * slowly under any that is not at its default. Returns the function that gives the room back.
 */
export function makeRoomForBuffers(): () => void {
  if (holders++ === 0) setFlagsFromString('--heap-growing-percent=300');
  return () => {
    if (--holders === 0) setFlagsFromString('--heap-growing-percent=0');
  };
}
