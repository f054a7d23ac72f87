import { randomBytes } from "node:crypto";
import type { Command } from "commander";
import { RETRY_ANNOTATION } from "../../api/cluster-controller.ts";
import { isRemote } from "../../api/delivery-source.ts";
import { examples, type Finish } from "../subcommand.ts";
import { note } from "../terminal.ts";
import { addWaitFlags, currentStanding, followFetch, leaveRunning, report, type WaitFlags } from "./follow.ts";
import { addNameArgument, annotate, getLivingDelivery, inPlace, type Place } from "./look-up.ts";
import { namesOf } from "./view.ts";

export function define(command: Command, finish: Finish): void {
  addWaitFlags(addNameArgument(command))
    .summary("make failed clusters try again now")
    .description(
      "A cluster that has failed keeps trying, less and less often. This makes it try at once, and runs a failed Job again. " +
        "A rollout that failures halted goes on, and one that was rolled back begins anew. " +
        "A git or chart repository is fetched at once.",
    )
    .addHelpText("after", examples({ "Go on once the cause is mended": "delivery retry shop" }))
    .action(async (name: string, flags: WaitFlags) =>
      finish(await inPlace(flags, (place) => retry(place, name, flags))),
    );
}

async function retry(place: Place, name: string, flags: WaitFlags): Promise<number> {
  const delivery = await getLivingDelivery(place, name);
  const standing = await currentStanding(place, delivery);
  const failed = standing.groups.filter(({ state, offline }) => state === "Failed" && !offline);
  const isStopped = standing.phase === "RolledBack" || standing.halt?.reason === "TooManyFailures";
  if (standing.phase === "Suspended" || (failed.length === 0 && !isStopped && !isRemote(delivery.spec.source))) {
    note(`Nothing to retry: ${failed.length > 0 ? `${name} is paused` : "no reachable cluster is Failed"}.`);
    return report(place, { end: "done", delivery, standing }, flags);
  }
  const asked = await annotate(place, delivery, { [RETRY_ANNOTATION]: randomBytes(6).toString("hex") });
  note(
    isStopped
      ? `Trying revision ${standing.rollout?.revision ?? standing.revision} again.`
      : failed.length > 0
        ? `Retrying on ${namesOf(failed, 12)}.`
        : "Fetching the source.",
  );
  return flags.wait ? (await followFetch(place, asked, flags)).code : leaveRunning(place, asked, flags);
}
