/** SYSTEM statements. */
import type { StatementBody } from '../ast-statements.ts';
import { type Cursor, isName, notImplemented } from './cursor.ts';
import { skipCluster } from './ddl.ts';
import { parseTableName } from './tables.ts';

/** There is no replica to wait for or fetch from, no queue of sends, and no cache or log that is ever behind. */
const aboutTable =
  /^(SYNC REPLICA|(RESTART|RESTORE) REPLICA|FLUSH DISTRIBUTED|RELOAD DICTIONARY|WAIT LOADING PARTS|(LOAD|UNLOAD) PRIMARY KEY|(STOP|START) (FETCHES|MOVES|CLEANUP|(DISTRIBUTED|REPLICATED) SENDS|REPLICATION QUEUES))$/;
const aboutServer =
  /^(FLUSH (LOGS|ASYNC INSERT QUEUE)|RESTART REPLICAS|RELOAD (DICTIONARIES|EMBEDDED DICTIONARIES)|SYNC DATABASE REPLICA|(DROP|CLEAR) [A-Z ]+ CACHE)$/;
const aboutMerges = /^(STOP|START) (TTL )?MERGES$/;
const wordsMax = 5;

/** What follows SYSTEM. */
export function parseSystem(c: Cursor): StatementBody {
  const words: string[] = [];
  while (c.token.kind === 'word' && words.length < wordsMax) {
    words.push(c.advance().key);
    const phrase = words.join(' ');
    if (![aboutTable, aboutServer, aboutMerges].some((pattern) => pattern.test(phrase))) continue;
    skipCluster(c);
    const [table] = isName(c.token) || c.atNameParameter() ? c.list(parseTableName) : [];
    skipCluster(c);
    c.acceptOneOf(['STRICT', 'LIGHTWEIGHT', 'PULL']);
    if (/^(DROP|CLEAR) QUERY CACHE$/.test(phrase)) return { kind: 'dropResults' };
    if (!aboutMerges.test(phrase)) return { kind: 'sync', ...(aboutTable.test(phrase) && { table }) };
    return { kind: 'switchMerges', stopped: words[0] === 'STOP', table, ...(words[1] === 'TTL' && { only: 'TTL' }) };
  }
  return notImplemented(['SYSTEM', ...words.slice(0, 2)].join(' '));
}
