import { Counter } from 'prom-client';
import { Timings } from '#common';

const counter = (name: string, help: string, labelNames: string[] = []) =>
  new Counter({ name: `cubehouse_${name}_total`, help, labelNames });
const seconds = (name: string, help: string, labelNames: string[]) =>
  new Timings(`cubehouse_${name}_seconds`, help, labelNames);

export const metrics = {
  statementSeconds: seconds('statement', 'Finished statements', ['kind', 'route', 'outcome']),
  queueWaitSeconds: seconds('queue_wait', "Time spent in a warehouse's queue", ['warehouse']),
  retries: counter('retries', 'Work that was sent again after a worker failed', ['warehouse']),
  commits: counter('commits', 'Attempts to commit', ['outcome']),
  insertedRows: counter('inserted_rows', 'Rows of committed inserts'),
  merges: counter('merges', 'Background merges', ['outcome']),
  cubeBuilds: counter('cube_builds', 'Jobs that built or tidied a cube', ['outcome']),
  cubePieces: counter('cube_pieces', 'Pieces of cubes that were written, from raw rows or from other pieces', ['from']),
  deletedObjects: counter('deleted_objects', 'Objects that collection and sweeps removed'),
};
