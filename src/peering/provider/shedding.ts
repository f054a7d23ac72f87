import type { Amounts } from "../../kube/amounts.ts";
import { type Admittance, surplusOf } from "./admittance.ts";
import type { Tie } from "./tie.ts";

interface Shrinkage {
  before: Tie;
  /** What the tie comes to once the pods have left. */
  after: Tie;
  /** What the remaining Peerings hold. Undefined while there are no figures, which is no reason to evict. */
  room: Amounts | undefined;
  drainSeconds: number;
  nowMs: number;
}

/**
 * Where only a part of an offer ends: asks the pods that it no longer covers to leave, and ends each that has had its
 * time. Gives the tie as it now stands, which has `askedAtMs` for as long as another turn is needed.
 */
export async function shed(admittance: Admittance, shrinkage: Shrinkage): Promise<Tie> {
  const { before, after, room, drainSeconds, nowMs } = shrinkage;
  const dropped = before.namespaces.filter((namespace) => !after.namespaces.includes(namespace));
  const lost = before.peerings.filter((uid) => !after.peerings.includes(uid));
  if (dropped.length === 0 && lost.length === 0 && !before.askedAtMs) return after;

  const [outside, inside] = await Promise.all([
    admittance.delegatesOf(after.user, dropped),
    admittance.delegatesOf(after.user, after.namespaces),
  ]);
  const leaving = new Set([...outside, ...(room && lost.length > 0 ? surplusOf(inside, room) : [])]);
  const askedAtMs: Record<string, number> = {};
  const occupied = new Set(after.namespaces);
  for (const delegate of [...outside, ...inside]) {
    const { uid = "", namespace = "" } = delegate.metadata;
    const sinceMs = before.askedAtMs?.[uid] ?? nowMs;
    const byMs = sinceMs + drainSeconds * 1000;
    if (!leaving.has(delegate)) {
      await admittance.askToLeave(delegate, undefined);
    } else if (nowMs < byMs) {
      await admittance.askToLeave(delegate, byMs);
      askedAtMs[uid] = sinceMs;
      occupied.add(namespace);
    } else {
      await admittance.end(delegate);
    }
  }
  if (Object.keys(askedAtMs).length === 0) return after;
  return { ...after, namespaces: [...occupied].sort(), peerings: [...after.peerings, ...lost].sort(), askedAtMs };
}
