import { log } from './log.ts';

/** ClickHouse's error codes, for the errors that Cubehouse raises itself. */
const errorCodes = {
  DUPLICATE_COLUMN: 15,
  NO_SUCH_COLUMN_IN_TABLE: 16,
  CANNOT_READ_ALL_DATA: 33,
  BAD_ARGUMENTS: 36,
  THERE_IS_NO_COLUMN: 8,
  ILLEGAL_FINAL: 181,
  ILLEGAL_COLUMN: 44,
  ALTER_OF_COLUMN_IS_FORBIDDEN: 524,
  INCORRECT_DICTIONARY_DEFINITION: 489,
  TOO_DEEP_RECURSION: 306,
  QUERY_IS_NOT_SUPPORTED_IN_MATERIALIZED_VIEW: 397,
  CANNOT_COMPILE_REGEXP: 427,
  NUMBER_OF_ARGUMENTS_DOESNT_MATCH: 42,
  INCORRECT_QUERY: 80,
  INCOMPATIBLE_COLUMNS: 122,
  NO_SUCH_DATA_PART: 232,
  INVALID_PARTITION_VALUE: 248,
  CANNOT_ASSIGN_OPTIMIZE: 388,
  TABLE_NOT_EMPTY: 705,
  TOO_MANY_PARTS: 252,
  ARGUMENT_OUT_OF_BOUND: 69,
  UNEXPECTED_EXPRESSION: 183,
  NOT_FOUND_COLUMN_IN_BLOCK: 10,
  THERE_IS_NO_SESSION: 113,
  CANNOT_GET_CREATE_TABLE_QUERY: 390,
  CANNOT_UPDATE_COLUMN: 420,
  BAD_DATABASE_FOR_TEMPORARY_TABLE: 442,
  CHECKSUM_DOESNT_MATCH: 40,
  UNKNOWN_FUNCTION: 46,
  NOT_IMPLEMENTED: 48,
  LOGICAL_ERROR: 49,
  UNKNOWN_STORAGE: 56,
  TABLE_ALREADY_EXISTS: 57,
  UNKNOWN_TABLE: 60,
  SYNTAX_ERROR: 62,
  UNKNOWN_FORMAT: 73,
  CANNOT_OPEN_FILE: 76,
  UNKNOWN_DATABASE: 81,
  DATABASE_ALREADY_EXISTS: 82,
  UNKNOWN_COMPRESSION_METHOD: 89,
  UNKNOWN_PACKET_FROM_CLIENT: 99,
  UNEXPECTED_PACKET_FROM_CLIENT: 101,
  FILE_DOESNT_EXIST: 107,
  UNKNOWN_SETTING: 115,
  INCORRECT_DATA: 117,
  TIMEOUT_EXCEEDED: 159,
  READONLY: 164,
  TOO_DEEP_AST: 167,
  TOO_BIG_AST: 168,
  TOO_MANY_SIMULTANEOUS_QUERIES: 202,
  NETWORK_ERROR: 210,
  ABORTED: 236,
  ALL_CONNECTION_TRIES_FAILED: 279,
  MEMORY_LIMIT_EXCEEDED: 241,
  NOT_ENOUGH_SPACE: 243,
  CORRUPTED_DATA: 246,
  CANNOT_DECOMPRESS: 271,
  UNKNOWN_FORMAT_VERSION: 287,
  UNKNOWN_STATUS_OF_INSERT: 319,
  SUPPORT_IS_DISABLED: 344,
  SESSION_NOT_FOUND: 372,
  SESSION_IS_LOCKED: 373,
  QUERY_WAS_CANCELLED: 394,
  UNKNOWN_QUERY_PARAMETER: 456,
  BAD_QUERY_PARAMETER: 457,
  ACCESS_DENIED: 497,
  S3_ERROR: 499,
  AUTHENTICATION_FAILED: 516,
  INVALID_TRANSACTION: 649,
  SERIALIZATION_ERROR: 650,
  TOO_DEEP_SUBQUERIES: 162,
  THERE_IS_NO_PROFILE: 180,
  QUERY_IS_PROHIBITED: 392,
  UNKNOWN_ROLE: 511,
  STD_EXCEPTION: 1001,
} as const;

export type ErrorName = keyof typeof errorCodes;

const transient = new Set(
  `LOGICAL_ERROR STD_EXCEPTION UNKNOWN_EXCEPTION ABORTED QUERY_WAS_CANCELLED TIMEOUT_EXCEEDED MEMORY_LIMIT_EXCEEDED
   CANNOT_ALLOCATE_MEMORY CANNOT_SCHEDULE_TASK TOO_MANY_SIMULTANEOUS_QUERIES NOT_ENOUGH_SPACE S3_ERROR NETWORK_ERROR
   FILE_DOESNT_EXIST CANNOT_OPEN_FILE CANNOT_WRITE_TO_FILE_DESCRIPTOR CHECKSUM_DOESNT_MATCH CORRUPTED_DATA
   UNKNOWN_FORMAT_VERSION UNKNOWN_STATUS_OF_INSERT SERIALIZATION_ERROR ALL_CONNECTION_TRIES_FAILED`.split(/\s+/),
);

export interface ErrorJson {
  readonly code: number;
  readonly name: string;
  readonly message: string;
}

/** An error that a client sees, under one of ClickHouse's codes. */
export class QueryError extends Error {
  readonly code: number;
  readonly codeName: string;

  constructor(kind: ErrorName | { code: number; name: string }, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = typeof kind === 'string' ? errorCodes[kind] : kind.code;
    this.codeName = typeof kind === 'string' ? kind : kind.name;
  }

  /** Whether the same request would fail again. Otherwise a client may retry it. */
  get isCallersFault(): boolean {
    return !transient.has(this.codeName);
  }

  static fromJSON({ code, name, message }: ErrorJson): QueryError {
    return new QueryError({ code, name }, message);
  }

  toJSON(): ErrorJson {
    return { code: this.code, name: this.codeName, message: this.message };
  }

  reworded(message: string): QueryError {
    return new QueryError({ code: this.code, name: this.codeName }, message);
  }
}

/** What a client is told of any failure. One that nobody foresaw is logged too. */
export function asQueryError(error: unknown): QueryError {
  if (error instanceof QueryError) return error;
  const { code, message } = error as NodeJS.ErrnoException;
  if (code === 'ENOSPC') return new QueryError('NOT_ENOUGH_SPACE', "The server's disk is full");
  log.error(error);
  return new QueryError('STD_EXCEPTION', message);
}

/** Guards against our own bugs. Bad input gets a `QueryError` of its own. */
export function invariant(condition: unknown, message: string): asserts condition {
  if (!condition) throw new QueryError('LOGICAL_ERROR', message);
}

/** Unwraps a value that the caller knows to be there. */
export function present<T>(value: T | undefined | null): T {
  invariant(value !== undefined && value !== null, 'A value that must exist is missing');
  return value;
}
