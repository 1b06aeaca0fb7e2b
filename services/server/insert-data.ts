import type { TableSchema } from '#catalog';
import type { Bytes } from '#common';
import type { ResultColumn } from '#planner';

export interface InsertData extends Bytes {
  /**
   * A TCP client sends its rows only once it is told their columns, so this comes before any reading, and before
   * any success. `schema` is that of the table, whose defaults the client may have to compute.
   */
  announce?(columns: readonly ResultColumn[], schema?: TableSchema): void;
}
