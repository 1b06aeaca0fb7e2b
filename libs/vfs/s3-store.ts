import { Readable } from 'node:stream';
import { type CompletedPart, S3, S3ServiceException } from '@aws-sdk/client-s3';
import { invariant, present, QueryError } from '#common';
import { type Batch, batchesOf } from './batches.ts';
import {
  type ByteRange,
  checkKey,
  checkPrefix,
  checkRange,
  missingObject,
  type ObjectBody,
  type ObjectInfo,
  type ObjectStore,
  shortObject,
} from './object-store.ts';

/** S3 takes 10,000 parts, so an object can reach 156 GiB. */
const partBytes = 16 << 20;
const partsAtOnceMax = 3;
const keysPerDeleteMax = 1000;
const connectMsMax = 5000;

export interface S3Options {
  readonly bucket: string;
  /** Empty, or ends with a slash. */
  readonly prefix: string;
  readonly endpoint?: string;
  /** How long a connection may stay silent. The SDK makes three attempts. */
  readonly silenceMsMax?: number;
}

interface Address {
  readonly Bucket: string;
  readonly Key: string;
}

export class S3Store implements ObjectStore {
  readonly #client: S3;
  readonly #options: S3Options;

  private constructor(options: S3Options) {
    this.#options = options;
    // The SDK is pinned to a release that supports Node 20, so its warning about later ones would only alarm.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    this.#client = new S3({
      region: process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || 'us-east-1',
      followRegionRedirects: options.endpoint === undefined,
      endpoint: options.endpoint,
      forcePathStyle: options.endpoint !== undefined,
      // The SDK's optional checksums break on some servers that speak S3. Our formats carry their own.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      // "Expect: 100-continue" costs each large request a round trip and a connection of its own.
      expectContinueHeader: false,
      requestHandler: {
        connectionTimeout: connectMsMax,
        socketTimeout: options.silenceMsMax ?? 30_000,
        // Callers bound their own concurrency. A wait for a pooled connection would count as a timeout.
        httpAgent: { maxSockets: Number.POSITIVE_INFINITY },
        httpsAgent: { maxSockets: Number.POSITIVE_INFINITY },
      },
    });
  }

  static async open(options: S3Options): Promise<S3Store> {
    const store = new S3Store(options);
    try {
      // Unlike HeadBucket, this works with rights to the prefix alone, and its errors say what is wrong.
      await store.#client.listObjectsV2({ Bucket: options.bucket, Prefix: options.prefix, MaxKeys: 1 });
    } catch (error) {
      await store.close();
      throw store.#explain(error, 'open', '');
    }
    return store;
  }

  async put(key: string, body: ObjectBody, signal?: AbortSignal): Promise<void> {
    const address = this.#addressOf(key);
    const options = { abortSignal: signal };
    const fail = this.#failure('write', key, signal);
    const parts: Promise<CompletedPart>[] = [];
    let UploadId: string | undefined;
    try {
      for await (const batch of batchesOf(body, partBytes, signal)) {
        if (UploadId === undefined && batch.bytes < partBytes) {
          await this.#client.putObject({ ...address, Body: bytesOf(batch) }, options).catch(fail);
          return;
        }
        if (batch.bytes === 0) continue;
        UploadId ??= present((await this.#client.createMultipartUpload(address, options).catch(fail)).UploadId);
        await parts.at(-partsAtOnceMax);
        const PartNumber = parts.length + 1;
        const part = this.#client
          .uploadPart({ ...address, UploadId, PartNumber, Body: bytesOf(batch) }, options)
          .then(({ ETag }) => ({ ETag, PartNumber }), fail);
        // It is awaited later; until then its failure must not count as unhandled.
        part.catch(() => {});
        parts.push(part);
      }
      const MultipartUpload = { Parts: await Promise.all(parts) };
      await this.#client.completeMultipartUpload({ ...address, UploadId, MultipartUpload }, options).catch(fail);
    } catch (error) {
      // A part that is still on its way would outlive the abort.
      await Promise.allSettled(parts);
      if (UploadId) await this.#client.abortMultipartUpload({ ...address, UploadId }).catch(() => {});
      throw error;
    }
  }

  async get(key: string, range?: ByteRange, signal?: AbortSignal): Promise<Readable> {
    const address = this.#addressOf(key);
    if (range) checkRange(range);
    const options = { abortSignal: signal };
    const fail = (error: unknown): never => {
      signal?.throwIfAborted();
      const name = error instanceof S3ServiceException ? error.name : undefined;
      if (name === 'NoSuchKey' || name === 'NotFound') throw missingObject(this.#locationOf(key));
      if (name === 'InvalidRange' && range) throw shortObject(this.#locationOf(key), range.end);
      throw this.#explain(error, 'read', key);
    };

    // HTTP cannot ask for an empty range.
    if (range && range.start === range.end) {
      const { ContentLength } = await this.#client.headObject(address, options).catch(fail);
      if (present(ContentLength) < range.end) throw shortObject(this.#locationOf(key), range.end);
      return Readable.from([], { objectMode: false });
    }

    const Range = range && `bytes=${range.start}-${range.end - 1}`;
    const { Body, ContentLength } = await this.#client.getObject({ ...address, Range }, options).catch(fail);
    invariant(Body instanceof Readable, 'The S3 client gave no stream');
    if (range && ContentLength !== range.end - range.start) {
      Body.destroy();
      throw shortObject(this.#locationOf(key), range.end);
    }
    return Readable.from(withErrorsExplained(Body, fail), { objectMode: false }).once('close', () => Body.destroy());
  }

  async delete(keys: readonly string[]): Promise<void> {
    const objects = keys.map((key) => ({ Key: this.#addressOf(key).Key }));
    for (let start = 0; start < objects.length; start += keysPerDeleteMax) {
      const Delete = { Objects: objects.slice(start, start + keysPerDeleteMax), Quiet: true };
      const { Errors } = await this.#client
        .deleteObjects({ Bucket: this.#options.bucket, Delete })
        .catch(this.#failure('delete from', ''));
      const refusal = Errors?.find(({ Code }) => Code !== 'NoSuchKey');
      if (refusal) throw this.#explain(`${refusal.Key}: ${refusal.Code}: ${refusal.Message}`, 'delete from', '');
    }
  }

  async *list(prefix: string): AsyncGenerator<ObjectInfo> {
    checkPrefix(prefix);
    const { bucket, prefix: root } = this.#options;
    let ContinuationToken: string | undefined;
    do {
      const page = await this.#client
        .listObjectsV2({ Bucket: bucket, Prefix: root + prefix, ContinuationToken })
        .catch(this.#failure('list', prefix));
      for (const { Key, Size, LastModified } of page.Contents ?? []) {
        const key = present(Key).slice(root.length);
        // Some S3 consoles stand for a folder with an empty object.
        if (key === '' || key.endsWith('/')) continue;
        yield { key, bytes: present(Size), modifiedMs: present(LastModified).getTime() };
      }
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  async close(): Promise<void> {
    this.#client.destroy();
  }

  #addressOf(key: string): Address {
    checkKey(key);
    return { Bucket: this.#options.bucket, Key: this.#options.prefix + key };
  }

  #locationOf(key: string): string {
    return `s3://${this.#options.bucket}/${this.#options.prefix}${key}`;
  }

  #failure(verb: string, key: string, signal?: AbortSignal): (error: unknown) => never {
    return (error) => {
      signal?.throwIfAborted();
      throw this.#explain(error, verb, key);
    };
  }

  /** The SDK's error is not kept as the cause: it can hold the access key and the signed request. */
  #explain(error: unknown, verb: string, key: string): QueryError {
    const { bucket, endpoint } = this.#options;
    const server = endpoint === undefined ? '' : ` at ${new URL(endpoint).origin}`;
    let reason = String(error instanceof AggregateError ? error.errors[0] : error);
    if (error instanceof Error && error.name === 'NoSuchBucket') reason = `the bucket ${bucket} does not exist`;
    if (error instanceof Error && error.name === 'CredentialsProviderError') {
      reason = 'found no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY';
    }
    return new QueryError('S3_ERROR', `Cannot ${verb} ${this.#locationOf(key)}${server}: ${reason}`);
  }
}

/** The SDK can retry a request only if its body is one buffer. */
function bytesOf({ chunks, bytes }: Batch): Uint8Array {
  return chunks.length === 1 ? present(chunks[0]) : Buffer.concat(chunks, bytes);
}

async function* withErrorsExplained(body: Readable, fail: (error: unknown) => never): AsyncGenerator<Uint8Array> {
  try {
    yield* body;
  } catch (error) {
    fail(error);
  }
}
