/** Failures of the local disk, as Node and the kernel report them. */
import { QueryError } from '#common';
import type { KernelProcess } from '#kernel';

const readFailures =
  /^(CHECKSUM_DOESNT_MATCH|UNKNOWN_CODEC|CORRUPTED_DATA|TOO_LARGE_SIZE_COMPRESSED|CANNOT_(DECOMPRESS|READ_ALL_DATA|OPEN_FILE)|FILE_DOESNT_EXIST|ATTEMPT_TO_READ_AFTER_EOF|BAD_SIZE_OF_FILE_IN_DATA_PART)$/;

const codeOf = (error: unknown) => (error as NodeJS.ErrnoException | undefined)?.code;

/** Whether a cached file that has changed or gone could be the cause. */
export function suggestsDamage(error: unknown): boolean {
  if (!(error instanceof QueryError)) return codeOf(error) === 'ENOENT';
  return (
    readFailures.test(error.codeName) || /while reading from part|While reading or decompressing/.test(error.message)
  );
}

export function isDiskFull(error: unknown): boolean {
  if (error instanceof QueryError)
    return /No space left on device|Disk quota exceeded|Cannot reserve/.test(error.message);
  return codeOf(error) === 'ENOSPC' || codeOf(error) === 'EDQUOT';
}

/** The same process, but a statement that fails on a file has `mend` check the cache, and say if it found damage. */
export function mending(process: KernelProcess, mend: () => Promise<boolean>): KernelProcess {
  const explain = async (error: unknown) => {
    if (!suggestsDamage(error) || !(await mend())) throw error;
    const message = 'A file in the disk cache was damaged, and has been fetched again. Run the statement again';
    throw new QueryError('CHECKSUM_DOESNT_MATCH', message, { cause: error });
  };
  const watched: Pick<KernelProcess, 'run' | 'rows'> = {
    run: (sql, options) => process.run(sql, options).catch(explain),
    rows: (sql, options) => process.rows(sql, options).catch(explain),
  };
  return new Proxy(process, {
    get(target, key) {
      const value = key === 'run' || key === 'rows' ? watched[key] : Reflect.get(target, key);
      return typeof value === 'function' ? value.bind(target) : value;
    },
  });
}
