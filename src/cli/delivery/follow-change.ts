/** Follows what `deliver` wrote. A Delivery can be Ready with other content than the user's, and that is no success. */
import { randomBytes } from "node:crypto";
import type { Delivery } from "../../api/delivery.ts";
import { FETCH_ANNOTATION, isRemote } from "../../api/delivery-source.ts";
import { fingerprintOf, type Revision } from "../../delivery/revision/revision.ts";
import { RevisionStore } from "../../delivery/revision/store.ts";
import { note } from "../terminal.ts";
import { followFetch, leaveRunning, type WaitFlags } from "./follow.ts";
import { annotate, type Place } from "./look-up.ts";
import { changedFields, type Written } from "./write.ts";

/** Someone who has just pushed must not be told that the commit before is Ready. */
export async function askToFetch(place: Place, before: Delivery | undefined, written: Written): Promise<Written> {
  const { spec } = written.delivery;
  if (!before || !isRemote(spec.source) || changedFields(before.spec, spec).includes("source")) return written;
  const delivery = await annotate(place, written.delivery, { [FETCH_ANNOTATION]: randomBytes(6).toString("hex") });
  return { ...written, delivery };
}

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
  const followed = await followFetch(place, delivery, flags, reflects);
  const { code } = followed;
  if (followed.end === "interrupted") return code;
  if (followed.end === "done" && followed.standing.phase === "Suspended" && flags.suspend) return 0;
  if (changedFields(delivery.spec, followed.delivery.spec).includes("source")) {
    note(`error: someone has changed the source of ${delivery.metadata.name} since, and the above is about theirs`);
    return 1;
  }
  const isFetched = followed.end === "done" && followed.standing.source?.version !== undefined && code === 0;
  return (await isRolledBackFrom(place, followed.delivery, isFetched ? "Fetched" : revision)) ? 1 : code;
}

/** A rollback holds until the source changes, so the files that it took back are not delivered by naming them again. */
async function isRolledBackFrom(
  place: Place,
  delivery: Delivery,
  revision: Revision | "Fetched" | undefined,
): Promise<boolean> {
  const { metadata, status } = delivery;
  if (!revision || status?.history?.at(-1)?.rollbackOf === undefined) return false;
  const history = await new RevisionStore(place.client).list(delivery);
  const newest = history.at(-1);
  // What was fetched made no revision, so it is what the rollback overrules.
  const fingerprint = revision === "Fetched" ? newest?.notes?.overrules : fingerprintOf(revision);
  if (!newest || newest.notes?.overrules !== fingerprint || newest.fingerprint === fingerprint) return false;
  const twin = history.findLast((stored) => stored.fingerprint === fingerprint);
  note(
    `error: these files are not delivered: ${metadata.name} was rolled back from them to revision ${newest.rollbackOf}, which holds until they change`,
    ...(twin
      ? [`  deliver them all the same:  ${place.line(`delivery rollback ${metadata.name} --to ${twin.number}`)}`]
      : []),
  );
  return true;
}
