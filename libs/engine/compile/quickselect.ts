/** Finds the value at a rank among unsigned values in the heap, which it reorders. */
import { get, i32, indexed, Locals, set, whileBelow } from './wat.ts';

type Type = 'i32' | 'i64';

/** Among more values than this, the pivot comes from a sample of this many. */
const sampledMin = 2048;
const sampleValues = 256;
/** How many ranks of the sample the pivot keeps from the wanted one, so that it falls on the side that cuts off more. */
const marginValues = 16;

/** It moves the values that pass to the front, and returns where they end. Swapping them all spares a branch. */
function partitionFunction(name: string, type: Type, bytes: number, test: string): string {
  const locals = new Locals();
  const [front, value] = [locals.add('i32'), locals.add(type)];
  const step = `${set(value, `(${type}.load (local.get $at))`)}
    (${type}.store (local.get $at) (${type}.load ${get(front)}))
    (${type}.store ${get(front)} ${get(value)})
    ${set(front, indexed(get(front), `(${type}.${test} ${get(value)} (local.get $pivot))`, bytes))}`;
  const body = set(front, get('$at')) + whileBelow('$at', get('$end'), bytes, step) + get(front);
  return locals.func(name, ['$at', '$end', ['$pivot', type]], body, 'i32');
}

/** Defines `name(start, end, wanted)`, which leaves at the address `wanted` what a sort would. */
export function selectFunctions(name: string, type: Type): string {
  const bytes = type === 'i32' ? 4 : 8;
  const locals = new Locals();
  const [random, length, cut] = [locals.add('i32'), locals.add('i32'), locals.add('i32')];
  const [at, other] = [locals.add('i32'), locals.add('i32')];
  const pivot = locals.add(type);
  const [start, end, wanted] = [get('$start'), get('$end'), get('$wanted')];
  const pickOther = `
    ${set(random, `(i32.mul (i32.add (i32.rotl ${get(random)} ${i32(13)}) ${end}) ${i32(-1640531535)})`)}
    ${set(other, indexed(start, `(i32.rem_u (i32.shr_u ${get(random)} ${i32(3)}) ${get(length)})`, bytes))}
    ${set(pivot, `(${type}.load ${get(other)})`)}`;
  const sampleEnd = indexed(start, i32(sampleValues), bytes);
  const swapIn = `${pickOther}
    (${type}.store ${get(other)} (${type}.load ${get(at)}))
    (${type}.store ${get(at)} ${get(pivot)})`;
  const rank = `(i32.div_u (i32.sub ${wanted} ${start}) (i32.mul ${i32(bytes)} (i32.add ${i32(1)}
    (i32.div_u ${get(length)} ${i32(sampleValues)}))))`;
  const margin = `(select ${i32(marginValues)} ${i32(-marginValues)} (i32.lt_u ${get(at)} ${i32(sampleValues / 2)}))`;
  const fromSample = `${set(at, start)} ${whileBelow(at, sampleEnd, bytes, swapIn)}
    ${set(at, rank)}
    ${set(at, indexed(start, `(i32.add ${get(at)} ${margin})`, bytes))}
    (call $${name} ${start} ${sampleEnd} ${get(at)})
    ${set(pivot, `(${type}.load ${get(at)})`)}`;
  // If nothing is less than the pivot, the values equal to it are set apart.
  const body = `(loop $again
    ${set(length, `(i32.div_u (i32.sub ${end} ${start}) ${i32(bytes)})`)}
    (if (i32.le_u ${get(length)} ${i32(1)}) (then (return)))
    (if (i32.gt_u ${get(length)} ${i32(sampledMin)}) (then ${fromSample}) (else ${pickOther}))
    ${set(cut, `(call $${name}Below ${start} ${end} ${get(pivot)})`)}
    (if (i32.eq ${get(cut)} ${start}) (then
      ${set(cut, `(call $${name}UpTo ${start} ${end} ${get(pivot)})`)}
      (if (i32.lt_u ${wanted} ${get(cut)}) (then (return)))))
    (if (i32.lt_u ${wanted} ${get(cut)}) (then ${set('$end', get(cut))}) (else ${set('$start', get(cut))}))
    (br $again))`;
  return (
    partitionFunction(`${name}Below`, type, bytes, 'lt_u') +
    partitionFunction(`${name}UpTo`, type, bytes, 'le_u') +
    locals.func(name, ['$start', '$end', '$wanted'], body)
  );
}
