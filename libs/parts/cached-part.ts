/** A part as one statement holds it in the disk cache: its head and some of its bundles. */
import { existsSync, linkSync, readFileSync, renameSync, unlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Part } from '#catalog';
import { memoizeAsync, present } from '#common';
import type { KernelProcess } from '#kernel';
import { isSound, type Want } from './download.ts';
import { createSparse, type FileCopy } from './file-copy.ts';
import { type FittedIndex, type Fitting, planFitting } from './fitting.ts';
import { type Bundle, damaged } from './format.ts';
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

const fittings = new WeakMap<FittedIndex, Promise<Fitting>>();

export class CachedPart implements Attachment {
  readonly part: Part;
  readonly index: FittedIndex;
  readonly bundles: ReadonlyMap<Bundle, Entry>;
  readonly #head: Entry;
  #hasAttached = false;
  #fitting: Fitting | undefined;

  constructor(part: Part, index: FittedIndex, head: Entry, bundles: ReadonlyMap<Bundle, Entry>) {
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

  /** Must come before `fill` and `linkInto`, once the head is there. */
  async prepare(process: KernelProcess): Promise<void> {
    if (!this.index.changes) return;
    const head = dirname(present(this.#head.copies[0]).path);
    this.#fitting = await memoizeAsync(fittings, this.index, () => planFitting(this.index, head, process));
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
    this.#fitting?.apply(directory);
    this.#hasAttached = true;
  }

  /** Puts the cached files in place of whatever an attached part has. Others may be reading it. */
  linkInto(local: LocalTable, name: string): void {
    for (const { copies, links } of this.#entries()) {
      if (links.get(local) === name) continue;
      for (const { path, stored } of this.#hasAttached ? [] : copies) {
        const target = this.#fitting ? this.#fitting.nameOf(stored.name) : stored.name;
        if (target === undefined) continue;
        const temporary = join(local.directoryOf(name), 'link.tmp');
        linkSync(path, temporary);
        try {
          renameSync(temporary, join(local.directoryOf(name), target));
        } finally {
          // Renaming one link of a file onto another leaves both.
          if (existsSync(temporary)) unlinkSync(temporary);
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
