import { type Cost, GPU } from "../api/resources.ts";
import type { Amounts } from "./amounts.ts";
import { UNIT } from "./quantity.ts";

/** For an hour, and infinite without prices. No request is priced as one core and one GiB. Currencies are not converted. */
export function priceOf(requests: Amounts, cost: Cost | undefined): number {
  if (cost?.cpuCost === undefined && cost?.memoryCost === undefined) return Number.POSITIVE_INFINITY;
  const amount = (name: string): number => Number(requests.get(name) ?? 0n) / Number(UNIT);
  const [cores, gibibytes] =
    amount("cpu") + amount("memory") > 0 ? [amount("cpu"), amount("memory") / 2 ** 30] : [1, 1];
  return (
    cores * Number(cost.cpuCost ?? 0) +
    gibibytes * Number(cost.memoryCost ?? 0) +
    (amount(GPU) + amount("gpu")) * Number(cost.gpuCost ?? 0)
  );
}
