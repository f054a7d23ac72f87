import ipaddr from "ipaddr.js";

/** A range of addresses. */
export interface Cidr {
  bits: 32 | 128;
  first: bigint;
  prefix: number;
}

/** Undefined if it is not one. Bits beyond the prefix are dropped. */
export function parseCidr(text: string): Cidr | undefined {
  if (!(ipaddr.IPv4.isValidCIDRFourPartDecimal(text) || ipaddr.IPv6.isValidCIDR(text))) return undefined;
  const [address, prefix] = ipaddr.parseCIDR(text);
  const first = address.toByteArray().reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  return widened({ bits: address.kind() === "ipv4" ? 32 : 128, first, prefix }, prefix);
}

export function formatCidr({ bits, first, prefix }: Cidr): string {
  return `${formatAddress(bits, first)}/${prefix}`;
}

export function overlaps(a: Cidr, b: Cidr): boolean {
  const prefix = Math.min(a.prefix, b.prefix);
  return a.bits === b.bits && widened(a, prefix).first === widened(b, prefix).first;
}

/** The smallest range that holds all of those in the first one's family. */
export function covering(ranges: readonly Cidr[]): Cidr | undefined {
  let [cover] = ranges;
  for (const range of ranges) {
    while (cover?.bits === range.bits && (cover.prefix > range.prefix || !overlaps(cover, range)))
      cover = widened(cover, cover.prefix - 1);
  }
  return cover;
}

/** The lowest range of this size in the pool that overlaps none that is taken. */
export function firstFree(pool: Cidr, prefix: number, taken: readonly Cidr[]): Cidr | undefined {
  let range = { ...pool, prefix };
  while (prefix >= pool.prefix && range.first < endOf(pool)) {
    const candidate = range;
    const obstacle = taken.find((other) => overlaps(other, candidate));
    if (!obstacle) return range;
    range = { ...range, first: endOf(obstacle.prefix < prefix ? obstacle : range) };
  }
  return undefined;
}

/** The address at the same place in another range. One that is not in `from`, or has no place in `to`, stays as it is. */
export function remapAddress(address: string, from: string, to: string): string {
  const [source, target] = [parseCidr(from), parseCidr(to)];
  const host = source && parseCidr(`${address}/${source.bits}`);
  if (!source || !host || target?.bits !== source.bits || !overlaps(source, host)) return address;
  const moved = target.first + host.first - source.first;
  return moved < endOf(target) ? formatAddress(target.bits, moved) : address;
}

function widened({ bits, first }: Cidr, prefix: number): Cidr {
  const hostBits = BigInt(bits - prefix);
  return { bits, prefix, first: (first >> hostBits) << hostBits };
}

function endOf({ bits, first, prefix }: Cidr): bigint {
  return first + (1n << BigInt(bits - prefix));
}

function formatAddress(bits: number, address: bigint): string {
  const bytes = Array.from({ length: bits / 8 }, (_, index) =>
    Number((address >> BigInt(bits - 8 * (index + 1))) & 0xffn),
  );
  return ipaddr.fromByteArray(bytes).toString();
}
