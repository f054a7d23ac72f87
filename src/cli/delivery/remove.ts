import type { Command } from "commander";
import { type Delivery, REMOVAL_FINALIZER, REMOVE_ANNOTATION } from "../../api/delivery.ts";
import { labelOf } from "../../apply/manifest.ts";
import { isPrunable } from "../../delivery/revision/dropped.ts";
import { outlinesOf } from "../../delivery/revision/identity.ts";
import { DamagedRevision, RevisionStore } from "../../delivery/revision/store.ts";
import { isConflict, isForbidden } from "../../kube/errors.ts";
import { count, nameList } from "../../views/names.ts";
import { printData } from "../output.ts";
import { confirm, isInteractive } from "../question.ts";
import { examples, type Finish } from "../subcommand.ts";
import { note } from "../terminal.ts";
import { addWaitFlags, follow, leaveRunning, show, stoppedWaiting, type WaitFlags } from "./follow.ts";
import { addNameArgument, annotate, getDelivery, inPlace, type Place } from "./look-up.ts";
import { listPacked, sweepPacked } from "./packed-secrets.ts";
import { type Standing, standingOf } from "./standing.ts";
import { namesOf, statusData } from "./view.ts";

const MAX_ATTEMPTS = 10;

interface RemoveFlags extends WaitFlags {
  dryRun?: boolean;
  yes?: boolean;
}

export function define(command: Command, finish: Finish): void {
  addNameArgument(command)
    .summary("remove its objects from every cluster, and delete it")
    .description(
      "Shows what goes, asks, removes it from every cluster, and deletes the Delivery. An offline cluster follows when it returns. " +
        "Namespaces, CRDs and volumes stay, unless they are annotated to be pruned.",
    )
    .option("--dry-run", "only show what would go")
    .option("-y, --yes", "do not ask");
  addWaitFlags(command)
    .addHelpText("after", examples({ "Take an app off every cluster": "delivery remove shop" }))
    .action(async (name: string, flags: RemoveFlags) =>
      finish(await inPlace(flags, (place) => remove(place, name, flags))),
    );
}

async function remove(place: Place, name: string, flags: RemoveFlags): Promise<number> {
  const delivery = await getDelivery(place, name);
  const plan = await planLines(place, delivery);
  note(...plan);
  if (flags.dryRun) {
    note("This is a dry run: nothing was changed.");
    return 0;
  }
  if (!flags.yes && isInteractive()) {
    await confirm(`Remove ${name} from the fleet of context ${place.name}?`, process.stderr.isTTY ? [] : plan);
  }
  const packed = await listPacked(place, name).catch((error: unknown) => {
    if (isForbidden(error)) return [];
    throw error;
  });
  const marked = await markForRemoval(place, delivery);
  await place.deliveries.delete(name, { uid: delivery.metadata.uid }).catch(async (error: unknown) => {
    // Left there, the mark would turn a later deletion into a removal.
    await annotate(place, delivery, { [REMOVE_ANNOTATION]: null }).catch(() => undefined);
    throw error;
  });
  try {
    return await followRemoval(place, marked, flags);
  } finally {
    await sweepPacked(place, packed);
  }
}

async function planLines(place: Place, delivery: Delivery): Promise<string[]> {
  const { name, groups, kept } = standingOf(delivery);
  const dependents = (await place.deliveries.list())
    .filter(({ spec }) => spec.dependsOn?.includes(name))
    .map(({ metadata }) => metadata.name);
  return [
    ...(await objectLines(place, delivery)),
    `From: ${namesOf(groups, 12) || "no cluster, as far as is known"}`,
    ...(kept.length > 0 ? [`Not from these, which it no longer owns: ${nameList(kept, 12)}`] : []),
    ...(dependents.length > 0 ? [`warning: these depend on it: ${nameList(dependents, 12)}`] : []),
  ];
}

async function objectLines({ client }: Place, delivery: Delivery): Promise<string[]> {
  const store = new RevisionStore(client);
  try {
    const newest = (await store.list(delivery)).at(-1);
    const objects = newest ? outlinesOf(await store.read(newest)) : [];
    const going = objects.filter(isPrunable).map(labelOf);
    const staying = objects.filter((object) => !isPrunable(object)).map(labelOf);
    return [
      `Removing ${count(going.length, "object")}${going.length > 0 ? `: ${nameList(going, 20)}` : ""}`,
      ...(staying.length > 0 ? [`Leaving: ${nameList(staying, 20)}`] : []),
    ];
  } catch (error) {
    if (!isForbidden(error) && !(error instanceof DamagedRevision)) throw error;
    return [`Removing its objects, which cannot be listed: ${error.message}`];
  }
}

async function markForRemoval(place: Place, { metadata: { name, uid } }: Delivery): Promise<Delivery> {
  for (let attempt = 1; ; attempt++) {
    const { metadata } = await getDelivery(place, name);
    const { resourceVersion, deletionTimestamp, finalizers: held = [] } = metadata;
    if (metadata.uid !== uid) throw new Error(`${name} has been replaced since, so nothing was changed`);
    // An object that is being deleted takes no new finalizer.
    const finalizers = deletionTimestamp ? held : [...new Set([...held, REMOVAL_FINALIZER])];
    try {
      return await place.deliveries.patch(name, {
        metadata: { resourceVersion, finalizers, annotations: { [REMOVE_ANNOTATION]: uid } },
      });
    } catch (error) {
      if (!isConflict(error) || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}

/** Follows a Delivery that is being deleted, as far as the reachable clusters go. Gives the exit code. */
export async function followRemoval(
  place: Place,
  delivery: Delivery,
  flags: WaitFlags,
  reflects?: (delivery: Delivery) => boolean,
): Promise<number> {
  const { name } = delivery.metadata;
  if (!flags.wait) return leaveRunning(place, (await place.deliveries.get(name)) ?? delivery, flags);
  const { end, standing } = await follow(place, delivery, { waitTimeout: flags.waitTimeout, reflects, until: isStuck });
  if (end === "deleted") {
    if (flags.output) printData(statusData({ ...standing, groups: [] }), flags.output);
    note(`${name} removed`);
    return 0;
  }
  show(place, standing, { output: flags.output, brief: true });
  if (end !== "done") return stoppedWaiting(place, { end, standing });
  note("The Delivery goes once the last of these has removed its objects.");
  return standing.halt || standing.groups.some(({ offline }) => !offline) ? 1 : 0;
}

function isStuck({ isDeleted, phase, groups }: Standing): boolean {
  if (!isDeleted) return false;
  if (phase === "Halted" || phase === "Suspended") return true;
  return (
    groups.length > 0 && groups.every(({ state, offline }) => offline || state === "Failed" || state === "Unsupported")
  );
}
