import type { Heap } from '../columns/heap.ts';
import { descriptorFields } from './job.ts';

type DescriptorField = keyof typeof descriptorFields;

/** What the runtime and the compiled code both know of a table. It is in the heap. */
export class Descriptor {
  readonly address: number;
  readonly #view: DataView;

  constructor({ view }: Heap, address: number) {
    this.#view = view;
    this.address = address;
  }

  get(field: DescriptorField): number {
    return this.#view.getUint32(this.address + descriptorFields[field], true);
  }

  set(field: DescriptorField, value: number): void {
    this.#view.setUint32(this.address + descriptorFields[field], value, true);
  }

  /** Makes it stand for some records, and returns its address. */
  over(address: number, capacity: number, first = 0): number {
    this.set('address', address);
    this.set('capacity', capacity);
    this.set('first', first);
    return this.address;
  }
}
