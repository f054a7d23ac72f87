import type { Result } from "../../api/result.ts";
import type { Listing } from "../../tree/membership/fleet.ts";
import { supersederOf } from "../supersession.ts";

/** A result that the origin gives in a cluster's place. */
type Verdict = Pick<Result, "state"> & { message: string };

export const VERDICTS = {
  notKnown: { state: "Failed", message: "not a known cluster" },
  revoked: { state: "Failed", message: "the cluster was revoked" },
  expired: { state: "Expired", message: "the deadline passed before it could be sent" },
  offline: { state: "Skipped", message: "the cluster is offline" },
  deselected: { state: "Skipped", message: "the cluster was deselected" },
  revokedUnanswered: { state: "Unknown", message: "the cluster was revoked before it answered" },
  unanswered: { state: "Unknown", message: "it was sent, and no answer came before the deadline" },
  deselectedUnanswered: { state: "Unknown", message: "it was sent, and the cluster was deselected before it answered" },
} as const satisfies Record<string, Verdict>;

export type VerdictName = keyof typeof VERDICTS;

/** A cluster with no result yet. */
interface Case {
  listing: Listing | undefined;
  reachable: boolean;
  /** It may have been granted the command. */
  granted: boolean;
  overdue: boolean;
  skippable: boolean;
}

/** The result for a cluster that will not give one of its own. Only Unknown is for one where it may have run. */
export function verdictOn({ listing, reachable, granted, overdue, skippable }: Case): VerdictName | undefined {
  if (listing?.phase === "Revoked") return granted ? "revokedUnanswered" : "revoked";
  if (!listing && !granted && !reachable) return "notKnown";
  if (overdue) return granted ? "unanswered" : "expired";
  return skippable && listing?.phase === "Offline" && !reachable ? "offline" : undefined;
}

/** True of the results that an origin gives to a cluster where the command surely did not run. */
export function neverRan({ state, message }: Result): boolean {
  return (
    state === "Skipped" ||
    state === "Expired" ||
    message === VERDICTS.notKnown.message ||
    message === VERDICTS.revoked.message
  );
}

/** Whether a result counts against a rollout's `maxFailures`: the cluster itself reported trouble. */
export function isSetback(result: Result): boolean {
  if (result.state === "Succeeded" || supersederOf(result)) return false;
  return !Object.values(VERDICTS).some(({ message }) => message === result.message);
}
