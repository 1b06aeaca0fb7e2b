import { KeySpace } from '../key-space.ts';
import type { Kv, KvWrite } from '../kv.ts';
import { InjectedFault, type Link } from './simulated-network.ts';

export class SimulatedEtcd {
  readonly keys = new KeySpace();
  /** Starts a grant's time again. Absent once it has run out. */
  readonly #renewals = new Map<string, () => void>();
  #grants = 0;

  connect(link: Link): Kv {
    const { keys } = this;
    // The real client also tries a read again.
    const read: Kv['read'] = (prefix, after) => link.call(() => keys.read(prefix, after));
    return {
      isExclusive: false,
      read: (prefix, after) => read(prefix, after).catch(() => read(prefix, after)),
      write: (write) => link.call(() => this.#write(write)),
      watch(prefix, after, watcher) {
        let isOver = false;
        let queue = Promise.resolve();
        const deliver = (event: () => void) => {
          queue = queue.then(() => link.travel()).then(() => (isOver ? undefined : event()));
        };
        const stop = keys.watch(prefix, after, {
          onEntries(entries) {
            if (!link.isFaulty()) return deliver(() => watcher.onEntries(entries));
            stop();
            // Most cuts are noticed, and some leave the watch silent.
            if (keys.revision % 3 > 0) deliver(() => watcher.onEnd());
          },
          onEnd: () => deliver(() => watcher.onEnd()),
        });
        return () => {
          isOver = true;
          stop();
        };
      },
      compact: async () => {},
      grant: (seconds) => link.call(() => this.#grant(seconds)),
      keepAlive: (grant) =>
        link.call(() => {
          this.#renewals.get(grant)?.();
          return this.#renewals.has(grant);
        }),
      revoke: (grant) => link.call(() => this.#end(grant)),
      close: async () => link.kill(),
    };
  }

  #write(write: KvWrite): number | undefined {
    if (!this.keys.holds(write.expect)) return undefined;
    if (write.leased && !this.#renewals.has(write.leased.grant)) throw new InjectedFault('The grant has ended');
    return this.keys.apply(write);
  }

  #grant(seconds: number): string {
    const grant = String(++this.#grants);
    let timer: NodeJS.Timeout | undefined;
    const renew = () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.#end(grant), seconds * 1000);
    };
    renew();
    this.#renewals.set(grant, renew);
    return grant;
  }

  #end(grant: string): void {
    this.#renewals.delete(grant);
    this.keys.revoke(grant);
  }
}
