/** A part as one statement holds it in the disk cache: its head and some of its bundles. */
import { linkSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Part } from '#catalog';
import { isSound, type Want } from './download.ts';
import { createSparse, type FileCopy } from './file-copy.ts';
import { type Bundle, damaged, type PartIndex } from './format.ts';
import type { Attachment, LocalTable } from './local-table.ts';
import type { Range } from './ranges.ts';

/** What is known of one cache entry. It is replaced whenever the entry's files may have been. */
export interface Entry {
  readonly copies: readonly FileCopy[];
  /** The name of the part that has links to these files, in each local table. */
  readonly links: WeakMap<LocalTable, string>;
  /** How often a query's conditions have been used to fetch only some of it. */
  selectiveReads: number;
}

const checkedByKernel = /\.(bin|cmrk\d?|cidx)$/;

export class CachedPart implements Attachment {
  readonly part: Part;
  readonly index: PartIndex;
  readonly bundles: ReadonlyMap<Bundle, Entry>;
  readonly #head: Entry;
  #hasAttached = false;

  constructor(part: Part, index: PartIndex, head: Entry, bundles: ReadonlyMap<Bundle, Entry>) {
    this.part = part;
    this.index = index;
    this.#head = head;
    this.bundles = bundles;
  }

  /** What attaching the part reads. */
  get headWants(): Want[] {
    return this.#wantsOf(this.#head);
  }

  bundleWants(rows?: readonly Range[]): Want[] {
    return [...this.bundles.values()].flatMap((entry) => this.#wantsOf(entry, rows));
  }

  /** The kernel checks the size of every file, so the other bundles get placeholders. */
  fill(directory: string): void {
    for (const { path, stored } of this.#head.copies) {
      // The kernel would believe a wrong count of rows, or wrong bounds.
      if (!checkedByKernel.test(stored.name) && !isSound(readFileSync(path), stored)) {
        throw damaged(this.part, `the cached copy of ${stored.name} does not match its checksum`);
      }
    }
    for (const { path, stored } of this.#entries().flatMap(({ copies }) => copies)) {
      linkSync(path, join(directory, stored.name));
    }
    for (const bundle of this.index.bundles.filter((bundle) => !this.bundles.has(bundle))) {
      for (const { name, bytes } of bundle.files) createSparse(join(directory, name), bytes);
    }
    this.#hasAttached = true;
  }

  /** Puts the cached files in place of whatever an attached part has. Others may be reading it. */
  linkInto(local: LocalTable, name: string): void {
    for (const { copies, links } of this.#entries()) {
      if (links.get(local) === name) continue;
      for (const { path, stored } of this.#hasAttached ? [] : copies) {
        const temporary = join(local.directoryOf(name), 'link.tmp');
        linkSync(path, temporary);
        try {
          renameSync(temporary, join(local.directoryOf(name), stored.name));
        } finally {
          // Renaming one link of a file onto another leaves both.
          rmSync(temporary, { force: true });
        }
      }
      links.set(local, name);
    }
  }

  #entries(): Entry[] {
    return [this.#head, ...this.bundles.values()];
  }

  #wantsOf({ copies }: Entry, rows?: readonly Range[]): Want[] {
    return copies.flatMap((copy) => (copy.isWhole ? [] : { part: this.part, copy, rows }));
  }
}
