import type { ResourceList } from "../api/resources.ts";
import { amountsOf } from "../kube/amounts.ts";
import { UNIT } from "../kube/quantity.ts";

const BYTE_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/** Such as `3.5 cpu, 14.2Gi, 1 gpu`. It rounds down, so that it never promises more than there is. */
export function briefResources(list: ResourceList | undefined): string {
  if (!list) return "";
  const amounts = amountsOf(list);
  const gpus = [...amounts].filter(([name]) => /(^|\/)gpu$/.test(name));
  return [
    `${decimal(amounts.get("cpu") ?? 0n, UNIT)} cpu`,
    bytes(amounts.get("memory") ?? 0n),
    ...gpus.map(([name, nanos]) => `${decimal(nanos, UNIT)} ${name}`),
  ].join(", ");
}

function bytes(nanos: bigint): string {
  if (nanos === 0n) return "0Gi";
  const unitOf = (power: number): bigint => UNIT * 1024n ** BigInt(power);
  const power = BYTE_SUFFIXES.findLastIndex((_, index) => index === 0 || nanos >= unitOf(index));
  return decimal(nanos, unitOf(power)) + BYTE_SUFFIXES[power];
}

/** At most three decimals, and no more than three digits need. */
function decimal(nanos: bigint, unit: bigint): string {
  const whole = nanos / unit;
  const scale = whole === 0n ? 1000 : 10 ** Math.max(0, 3 - String(whole).length);
  return String(Number((nanos * BigInt(scale)) / unit) / scale);
}
