import { QueryError } from '#common';

/** Prefix of the kernel's databases, each of which holds one table. */
export const internalPrefix = '_cubehouse_';

const codePrefix = /^(?:Code: (\d+)\. (?:DB::\w*Exception|std::exception[^:]*): )+/;
const nameSuffix = /\.? \(([A-Z][A-Z\d_]+)\)(?: \(version [^)]*\))?[.\s]*$/;
const internalDatabase = new RegExp(
  `\`?${internalPrefix}\\w+\`?\\.| for database ${internalPrefix}\\w+| \\(\\w{8}(-\\w{4}){3}-\\w{12}\\)`,
  'g',
);
/** Clauses and traces that we added, and the client never wrote. */
const scaffolding =
  /:? \(in file\/uri [^)]*\)|: While executing \w+(?:\(.*\))?|std::exception\. Code: 1001, type: | \(version [^)]*\)|: data for INSERT was parsed from file|(?:,| SETTINGS) additional_table_filters = .*(?=\.$|$)/g;

export function withoutInternalNames(text: string): string {
  return text.replace(internalDatabase, '');
}

/** Turns the kernel's exception text into an error with its code, and without our internal names. */
export function kernelError(text: string, directory: string): QueryError {
  const code = codePrefix.exec(text)?.[1];
  let message = text.replace(codePrefix, '');
  let name: string | undefined;
  for (let match = nameSuffix.exec(message); match; match = nameSuffix.exec(message)) {
    name = match[1];
    message = message.slice(0, match.index);
  }
  message = withoutInternalNames(message.replace(scaffolding, '')).replaceAll(directory, '');
  return new QueryError(code ? { code: Number(code), name: name ?? 'UNKNOWN_EXCEPTION' } : 'STD_EXCEPTION', message);
}
