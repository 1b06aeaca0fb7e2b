/** A multipart/form-data body: its fields are parameters, and its files are external tables. */
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Busboy } from '@fastify/busboy';
import { type Bytes, peek, QueryError } from '#common';
import { fromByteString, toByteString } from '#sql';
import { splitType } from '#wire';
import { type ExternalTable, externalBytesMax, tooMuchExternalData } from '../external-tables.ts';
import type { Parameters } from './parameters.ts';

interface Part {
  readonly name: string;
  readonly isFile: boolean;
  readonly chunks: Buffer[];
}

const partsMax = 10_000;
/** They shape the response, which is set up before the body is read. */
const onlyInUrl = new Set(['client_protocol_version', 'compress']);

async function readParts(contentType: string, body: Bytes): Promise<Part[]> {
  const { head, ended } = await peek(body, externalBytesMax + 1);
  if (!ended) throw tooMuchExternalData();
  const parts: Part[] = [];
  try {
    // As files, the fields keep their bytes.
    const form = new Busboy({
      headers: { 'content-type': contentType },
      isPartAFile: () => true,
      limits: { parts: partsMax },
    });
    form.on('partsLimit', () => form.destroy(new Error(`it has more than ${partsMax} parts`)));
    form.on('file', (name, stream, fileName) => {
      const chunks: Buffer[] = [];
      parts.push({ name: toByteString(name ?? ''), isFile: fileName !== undefined, chunks });
      stream.on('data', (chunk) => chunks.push(chunk)).on('error', (error) => form.destroy(error));
    });
    await pipeline(Readable.from([head]), form);
  } catch (error) {
    throw new QueryError('INCORRECT_DATA', `The body is not valid multipart/form-data: ${(error as Error).message}`);
  }
  return parts;
}

/** Returns the parameters with those of the form, and without those that describe its tables. */
export async function readForm(contentType: string, body: Bytes, inUrl: Parameters) {
  const parts = await readParts(contentType, body);
  const misplaced = parts.find(({ name, isFile }) => !isFile && onlyInUrl.has(name));
  if (misplaced) throw new QueryError('BAD_ARGUMENTS', `Give ${misplaced.name} in the URL, and not in the form`);
  const textOf = ({ chunks }: Part) => Buffer.concat(chunks).toString('latin1');
  const parameters = new Map(inUrl);
  for (const part of parts) if (!part.isFile) parameters.set(part.name, textOf(part));
  const tables = parts
    .filter(({ isFile }) => isFile)
    .map((part): ExternalTable => {
      const { name } = part;
      const [format = 'TabSeparated', given, types] = ['format', 'structure', 'types'].map((suffix) => {
        const value = parameters.get(`${name}_${suffix}`);
        parameters.delete(`${name}_${suffix}`);
        return value;
      });
      const structure =
        given ??
        (types &&
          splitType(`(${types})`)
            .args.map((type, index) => `_${index + 1} ${type}`)
            .join());
      if (structure) return { name, format, structure, data: textOf(part) };
      const table = fromByteString(name);
      throw new QueryError('BAD_ARGUMENTS', `The external table ${table} needs ${table}_structure or ${table}_types`);
    });
  return { parameters, tables };
}
