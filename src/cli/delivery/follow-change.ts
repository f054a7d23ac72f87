/** Follows what `deliver` wrote. A Delivery can be Ready with other content than the user's, and that is no success. */
import type { Delivery } from "../../api/delivery.ts";
import { fingerprintOf, type Revision } from "../../delivery/revision/revision.ts";
import { RevisionStore } from "../../delivery/revision/store.ts";
import { note } from "../terminal.ts";
import { follow, leaveRunning, report, type WaitFlags } from "./follow.ts";
import type { Place } from "./look-up.ts";
import { changedFields, type Written } from "./write.ts";

/** Gives the exit code. `revision` is what the files come to, if the change had any. */
export async function followChange(
  place: Place,
  written: Written,
  revision: Revision | undefined,
  flags: WaitFlags & { suspend?: boolean },
): Promise<number> {
  const { delivery, outcome } = written;
  if (!flags.wait)
    return (await isRolledBackFrom(place, delivery, revision)) ? 1 : leaveRunning(place, delivery, flags);
  // Putting back a Secret that was lost changes no generation.
  const isStale = ({ metadata }: Delivery): boolean =>
    outcome === "repaired" && metadata.resourceVersion === delivery.metadata.resourceVersion;
  const reflects = (now: Delivery): boolean => now.status?.phase !== "Invalid" || !isStale(now);
  const followed = await follow(place, delivery, { waitTimeout: flags.waitTimeout, reflects });
  const code = await report(place, followed, flags);
  if (followed.end === "interrupted") return code;
  if (followed.end === "done" && followed.standing.phase === "Suspended" && flags.suspend) return 0;
  if (changedFields(delivery.spec, followed.delivery.spec).includes("source")) {
    note(`error: someone has changed the source of ${delivery.metadata.name} since, and the above is about theirs`);
    return 1;
  }
  return (await isRolledBackFrom(place, followed.delivery, revision)) ? 1 : code;
}

/** A rollback holds until the source changes, so the files that it took back are not delivered by naming them again. */
async function isRolledBackFrom(place: Place, delivery: Delivery, revision: Revision | undefined): Promise<boolean> {
  const { metadata, status } = delivery;
  if (!revision || status?.history?.at(-1)?.rollbackOf === undefined) return false;
  const history = await new RevisionStore(place.client).list(delivery);
  const fingerprint = fingerprintOf(revision);
  const newest = history.at(-1);
  if (newest?.notes?.overrules !== fingerprint || newest.fingerprint === fingerprint) return false;
  const twin = history.findLast((stored) => stored.fingerprint === fingerprint);
  note(
    `error: these files are not delivered: ${metadata.name} was rolled back from them to revision ${newest.rollbackOf}, which holds until they change`,
    ...(twin
      ? [`  deliver them all the same:  ${place.line(`delivery rollback ${metadata.name} --to ${twin.number}`)}`]
      : []),
  );
  return true;
}
