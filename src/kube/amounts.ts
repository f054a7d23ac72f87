import type { ResourceList } from "../api/resources.ts";
import { formatQuantity, MAX_INT64, MILLI, parseQuantity, QuantityError, roundUp, UNIT } from "./quantity.ts";

/** Resources by name, in billionths. */
export type Amounts = Map<string, bigint>;

/** One that cannot be read counts as nothing, so that a single absurd pod cannot stop every sum. */
export function amountsOf(list: ResourceList | undefined): Amounts {
  const amounts: Amounts = new Map();
  for (const [name, quantity] of Object.entries(list ?? {})) {
    try {
      amounts.set(name, parseQuantity(quantity).nanos);
    } catch (error) {
      if (!(error instanceof QuantityError)) throw error;
    }
  }
  return amounts;
}

/** In canonical form, by name. Bytes get binary suffixes where they are whole kibibytes. */
export function resourceListOf(amounts: Amounts): Record<string, string> {
  const entries = [...amounts].map(([name, nanos]) => {
    const isBinary = /^(memory$|(ephemeral-)?storage$|hugepages-)/.test(name) && nanos % (1024n * UNIT) === 0n;
    return [name, formatQuantity({ nanos, format: isBinary ? "BinarySI" : "DecimalSI" })] as const;
  });
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Adds to `total`, or with a sign of -1 takes away. What comes to nothing is dropped. */
export function addTo(total: Amounts, amounts: Amounts, sign: 1n | -1n = 1n): Amounts {
  for (const [name, nanos] of amounts) {
    const sum = (total.get(name) ?? 0n) + sign * nanos;
    if (sum === 0n) total.delete(name);
    else total.set(name, sum);
  }
  return total;
}

export function raiseTo(total: Amounts, amounts: Amounts): Amounts {
  for (const [name, nanos] of amounts) if (nanos > (total.get(name) ?? 0n)) total.set(name, nanos);
  return total;
}

/**
 * As the scheduler holds them: CPU in whole millicores, and all else in whole units, rounded up, in 64 bits.
 * The API server admits a request of 1e100, which would make a sum too long to advertise.
 */
export function asScheduled(amounts: Amounts): Amounts {
  const scheduled: Amounts = new Map();
  for (const [name, nanos] of amounts) {
    const step = name === "cpu" ? MILLI : UNIT;
    scheduled.set(name, nanos > MAX_INT64 * step ? MAX_INT64 * step : roundUp(nanos, step));
  }
  return scheduled;
}

export function positive(amounts: Amounts): Amounts {
  return new Map([...amounts].filter(([, nanos]) => nanos > 0n));
}

/** The resources of which `limit` has too little. */
export function exceeding(amounts: Amounts, limit: Amounts): string[] {
  return [...amounts].filter(([name, nanos]) => nanos > (limit.get(name) ?? 0n)).map(([name]) => name);
}
