/** HTTP's Content-Encoding, in both directions. */
import { once } from 'node:events';
import { Readable, type Transform } from 'node:stream';
import { promisify } from 'node:util';
import zlib from 'node:zlib';
import { type Bytes, peek, prepend, QueryError } from '#common';
import { joined } from '../reader.ts';
import { regrouped } from './blocks.ts';
import { decodeLz4Frames, frameBlock, frameBlockBytesMax, frameEnd, frameStart } from './lz4.ts';
import { compressZstd, decodeZstdFrames } from './zstd.ts';

/** Compresses a body in steps, one at a time. */
export interface Encoder {
  /** What it has returned so far decodes to all that it was given, and lacks the mark that ends a whole body. */
  add(pieces: readonly Uint8Array[]): Promise<Uint8Array[]>;
  end(pieces: readonly Uint8Array[]): Promise<Uint8Array[]>;
  /** Bytes that may follow any step, any number of times, and decode to nothing. */
  readonly filler?: Uint8Array;
}

interface Encoding {
  decode(source: Bytes): Bytes;
  encodeWhole(pieces: readonly Uint8Array[], level: number): Promise<Uint8Array[]>;
  encoder?(level: number): Encoder;
}

const chunkSize = 1 << 18;
/** Larger bodies go to another thread. */
const inlineBytesMax = 1 << 14;

type Decoder = Transform & zlib.Zlib;

async function* decodeThrough(source: Bytes, decoder: Decoder): Bytes {
  const input = Readable.from(source, { objectMode: false }).on('error', (error) => decoder.destroy(error));
  let givenBytes = 0;
  try {
    yield* input.on('data', (chunk) => (givenBytes += chunk.length)).pipe(decoder);
    // A decoder just stops at the end of its stream, which would lose the rows of a second one.
    if (givenBytes > decoder.bytesWritten) throw new Error('data goes on after the end of the stream');
  } finally {
    input.destroy();
  }
}

function encodeThrough(stream: Transform): Encoder {
  const output: Uint8Array[] = [];
  stream.on('data', (chunk) => output.push(chunk));
  const write = promisify((chunk: Uint8Array, done: (error?: Error | null) => void) => stream.write(chunk, done));
  return {
    add: (pieces) => write(joined(pieces)).then(() => output.splice(0)),
    end: (pieces) => once(stream.end(joined(pieces)), 'end').then(() => output),
  };
}

function ofZlib<Options extends object>(
  decoder: (options: { chunkSize: number }) => Decoder,
  compressor: (options: Options) => Transform,
  compressNow: (plain: Uint8Array, options: Options) => Buffer,
  optionsOf: (level: number) => Options,
  { flush, filler }: { flush: number; filler: Uint8Array },
): Encoding {
  const encoder = (level: number) => ({
    ...encodeThrough(compressor({ ...optionsOf(level), chunkSize, flush })),
    filler,
  });
  return {
    decode: (source) => decodeThrough(source, decoder({ chunkSize })),
    encoder,
    async encodeWhole(pieces, level) {
      const plain = joined(pieces);
      return plain.length <= inlineBytesMax ? [compressNow(plain, optionsOf(level))] : encoder(level).end([plain]);
    },
  };
}

function lz4Encoder(): Encoder {
  const start = [frameStart];
  const add = async (pieces: readonly Uint8Array[]) => [
    ...start.splice(0),
    ...(await Promise.all(Array.from(regrouped(pieces, frameBlockBytesMax), frameBlock))),
  ];
  return { add, end: async (pieces) => [...(await add(pieces)), frameEnd] };
}

const { Z_SYNC_FLUSH, BROTLI_OPERATION_FLUSH, BROTLI_PARAM_QUALITY } = zlib.constants;
const zlibSteps = { flush: Z_SYNC_FLUSH, filler: Uint8Array.of(0, 0, 0, 255, 255) };
const brotliSteps = { flush: BROTLI_OPERATION_FLUSH, filler: Uint8Array.of(6) };
const zlibOptions = (level: number) => ({ level: Math.min(level, 9) });
const brotliOptions = (level: number) => ({ params: { [BROTLI_PARAM_QUALITY]: Math.min(level, 11) } });

/** The fastest come first. */
const encodings = new Map<string, Encoding>(
  Object.entries({
    lz4: { decode: decodeLz4Frames, encoder: lz4Encoder, encodeWhole: (pieces) => lz4Encoder().end(pieces) },
    // It cannot be written in steps: those would be several frames, and Python's client reads only the first.
    zstd: {
      decode: decodeZstdFrames,
      encodeWhole: async (pieces, level) => [await compressZstd(joined(pieces), level)],
    },
    gzip: ofZlib(zlib.createGunzip, zlib.createGzip, zlib.gzipSync, zlibOptions, zlibSteps),
    deflate: ofZlib(zlib.createInflate, zlib.createDeflate, zlib.deflateSync, zlibOptions, zlibSteps),
    br: ofZlib(
      zlib.createBrotliDecompress,
      zlib.createBrotliCompress,
      zlib.brotliCompressSync,
      brotliOptions,
      brotliSteps,
    ),
  } satisfies Record<string, Encoding>),
);

export async function* decodeContent(source: Bytes, name: string): Bytes {
  const encoding = encodings.get(name);
  if (!encoding) {
    const known = [...encodings.keys()].join(', ');
    throw new QueryError(
      'UNKNOWN_COMPRESSION_METHOD',
      `Content-Encoding ${name} is not supported. Use one of ${known}`,
    );
  }
  try {
    // A client may name its encoding on a request that has no body.
    const { head, rest } = await peek(source, 1);
    if (head.length > 0) yield* encoding.decode(prepend(head, rest));
  } catch (error) {
    throw new QueryError('CANNOT_DECOMPRESS', `The body is not valid ${name}: ${(error as Error).message}`);
  }
}

/** Those that an Accept-Encoding header allows, the best first. */
export function acceptedEncodings(header: string): (Encoding & { readonly name: string })[] {
  const offers = header.toLowerCase().split(',');
  const names = offers.filter((offer) => !/;\s*q=0[.0]*\s*$/.test(offer)).map((offer) => offer.split(';')[0]?.trim());
  return [...encodings].flatMap(([name, encoding]) => (names.includes(name) ? { ...encoding, name } : []));
}
