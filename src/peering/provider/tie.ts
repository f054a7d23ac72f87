import * as z from "zod";
import { firstUidOf } from "../../api/meta.ts";
import { kubeconfigSource, type Peering } from "../../api/peering.ts";
import type { RecordKind } from "../records.ts";
import type { Terms } from "./admittance.ts";
import { drainSecondsOf, ttlSecondsOf } from "./offer.ts";

const schema = z.object({
  peer: z.string(),
  address: z.object({
    kubeconfigSecret: kubeconfigSource.optional(),
    kubeconfigConfigMap: kubeconfigSource.optional(),
  }),
  user: z.string().optional(),
  account: z.string().optional(),
  /** Where it has Sources. A namespace that is no longer offered stays until its pods have left. */
  namespaces: z.array(z.string()),
  /** The UIDs of those that its pods may be running under. */
  peerings: z.array(z.string()),
  ttlSeconds: z.number(),
  drainSeconds: z.number(),
  /** By UID, when each delegate was first asked to leave. */
  askedAtMs: z.record(z.string(), z.number()).optional(),
  /** When this daemon saw the last of its Peerings end. */
  endedAtMs: z.number().optional(),
});

/** All that it takes to part from a consumer in good order, even once its Peerings have vanished. */
export type Tie = z.infer<typeof schema>;

export const ties: RecordKind<Tie> = { family: "consumer", version: 1, schema, keyOf: ({ peer }) => peer };

export function tieOf(peer: string, peerings: readonly Peering[], { user, account, namespaces }: Terms): Tie {
  const { kubeconfigSecret, kubeconfigConfigMap } = peerings[0]?.spec ?? {};
  return {
    peer,
    address: { kubeconfigSecret, kubeconfigConfigMap },
    user,
    account,
    namespaces: [...namespaces],
    peerings: peerings.map(firstUidOf).sort(),
    ttlSeconds: ttlSecondsOf(peerings),
    drainSeconds: drainSecondsOf(peerings),
  };
}
