/** The faults. Each resolves once it is mended, and only after it has seen proof that it struck. */
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { eventually } from '../support/cluster.ts';
import type { S3Fault } from '../support/s3-proxy.ts';
import { type Rig, type Role, roles } from './rig.ts';

export interface Fault {
  readonly name: string;
  /** Faults with different targets can overlap. */
  readonly target: string;
  inject(): Promise<void>;
}

/** For a role to give up on a silent peer, which is longer than a lease. */
const longPauseMs = 4500;
const s3FaultsMin = 12;
const patiently = (check: () => unknown) => eventually(check, 60_000);

export function faultsOf(rig: Rig, random): Fault[] {
  const { etcd, s3 } = rig.cluster;

  async function kill(role: Role) {
    const index = random.below(2);
    expect(await rig.processes[role][index].kill('SIGKILL')).toBeNull();
    await patiently(() => rig.start(role, index));
  }

  async function pause(role: Role, outlastsLease: boolean) {
    const index = random.below(2);
    const victim = rig.processes[role][index];
    const witness = () => rig.processes.server[1 - index];
    const listed = () => witness().query('SELECT address FROM system.members', { signal: AbortSignal.timeout(2000) });
    victim.signal('SIGSTOP');
    try {
      await expect(fetch(`${victim.url}/ping`, { signal: AbortSignal.timeout(500) })).rejects.toThrow();
      if (!outlastsLease) return;
      await sleep(longPauseMs);
      await patiently(async () => expect(await listed()).not.toContain(new URL(victim.url).host));
    } finally {
      victim.signal('SIGCONT');
    }
    await patiently(async () => expect(await listed()).toContain(new URL(victim.url).host));
  }

  async function restartEtcd() {
    await Promise.all(etcd.members.map((member) => member.kill()));
    for (const { url } of etcd.members) await expect(fetch(`${url}/health`)).rejects.toThrow();
    await sleep(random.below(2000));
    await Promise.all(etcd.members.map((member) => member.restart()));
  }

  async function killLeader() {
    const leader = await etcd.leader();
    await leader.kill();
    expect(await etcd.leader()).not.toBe(leader);
    await leader.restart();
  }

  async function failS3(fault: S3Fault) {
    let count = 0;
    s3.intercept = () => (random.chance(70) && ++count ? fault : undefined);
    await sleep(1000);
    await patiently(() => expect(count).toBeGreaterThan(s3FaultsMin));
    s3.intercept = undefined;
  }

  async function stallS3() {
    const { held, release } = s3.hold(/./);
    await sleep(2500);
    await patiently(() => expect(held).not.toEqual([])).finally(release);
  }

  async function fillDisk(role: Role) {
    const [worker] = rig.processes[role];
    const failures = () =>
      worker.output().match(/"error":"(NOT_ENOUGH_SPACE|CANNOT_WRITE\w+|STD_EXCEPTION)"/g)?.length ?? 0;
    const before = failures();
    const mend = rig.disks[role].fill(worker);
    await sleep(1000);
    await patiently(() => expect(failures()).toBeGreaterThan(before)).finally(mend);
  }

  const fault = (target: string, name: string, inject: () => Promise<void>) => ({
    target,
    name: `${target}: ${name}`,
    inject,
  });
  return [
    ...roles.flatMap((role) => [
      fault(role, 'kill -9', () => kill(role)),
      fault(role, 'a short pause', () => pause(role, false)),
      fault(role, 'a pause past its lease', () => pause(role, true)),
      ...(role === 'server' ? [] : [fault(role, 'a full disk', () => fillDisk(role))]),
    ]),
    fault('etcd', 'a restart', restartEtcd),
    fault('etcd', 'a new leader', killLeader),
    ...(['error', 'lose reply', 'cut reply'] as const).map((kind) => fault('s3', kind, () => failS3(kind))),
    fault('s3', 'a stall', stallS3),
  ];
}
