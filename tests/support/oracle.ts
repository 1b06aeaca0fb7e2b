/** Plain ClickHouse, which every shortcut is compared with. */
import { Session } from 'chdb';

export function openOracle() {
  const session = new Session();
  // Without these ClickHouse takes shortcuts of its own, some of which change answers.
  session.query(`SET session_timezone = 'UTC', optimize_arithmetic_operations_in_aggregate_functions = 0,
    compile_expressions = 0, compile_aggregate_expressions = 0, compile_sort_description = 0`);
  // chDB would return what a failed statement wrote at the start of the next result.
  const forgetOutput = (error) => session.queryAsync('SELECT 1').then(() => Promise.reject(error));
  return {
    query: async (sql: string, format = 'TabSeparated') =>
      Buffer.from((await session.queryAsync(sql, { format }).catch(forgetOutput)).bytes()),
    close: () => session.close(),
  };
}

/** The first line on which two results differ, which reads better than a diff of thousands. */
export function firstDifference(actual: string, expected: string) {
  if (actual === expected) return undefined;
  const [ours, theirs] = [actual.split('\n'), expected.split('\n')];
  const line = [...ours, undefined].findIndex((text, index) => text !== theirs[index]);
  return JSON.stringify({ line, actual: ours[line]?.slice(0, 500), expected: theirs[line]?.slice(0, 500) });
}
