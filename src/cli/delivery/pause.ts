import type { Delivery } from "../../api/delivery.ts";
import { examples, type Subcommand } from "../subcommand.ts";
import { note } from "../terminal.ts";
import { addWaitFlags, follow, followAndReport, leaveRunning, report, type WaitFlags } from "./follow.ts";
import { addNameArgument, getLivingDelivery, inPlace, type Place } from "./look-up.ts";
import { namesOf } from "./view.ts";

export const pause: Subcommand = {
  define(command, finish) {
    addWaitFlags(addNameArgument(command))
      .summary("stop sending, repairing and removing")
      .description("Leaves each cluster as it is, until `delivery resume`. Drift still shows in the status.")
      .addHelpText("after", examples({ "Work by hand for a while": "delivery pause shop" }))
      .action(async (name: string, flags: WaitFlags) =>
        finish(await inPlace(flags, (place) => hold(place, name, flags))),
      );
  },
};

export const resume: Subcommand = {
  define(command, finish) {
    addWaitFlags(addNameArgument(command))
      .summary("end a pause")
      .description(
        "Ends a pause, and follows the clusters. They take the newest revision, and undo what was edited by hand.",
      )
      .addHelpText("after", examples({ "Hand it back": "delivery resume shop" }))
      .action(async (name: string, flags: WaitFlags) => {
        const code = await inPlace(flags, async (place) =>
          followAndReport(place, await setSuspended(place, await getLivingDelivery(place, name), false), flags),
        );
        finish(code);
      });
  },
};

async function hold(place: Place, name: string, flags: WaitFlags): Promise<number> {
  const paused = await setSuspended(place, await getLivingDelivery(place, name), true);
  if (!flags.wait) return leaveRunning(place, paused, flags);
  const followed = await follow(place, paused, { waitTimeout: flags.waitTimeout });
  const code = await report(place, followed, flags);
  if (followed.end !== "done" || followed.standing.phase !== "Suspended") return code;
  const offline = followed.standing.groups.filter((group) => group.offline);
  if (offline.length > 0)
    note(`warning: these are offline, and go on repairing until they return: ${namesOf(offline, 12)}`);
  return 0;
}

async function setSuspended(place: Place, delivery: Delivery, suspend: boolean): Promise<Delivery> {
  const { name, uid } = delivery.metadata;
  if ((delivery.spec.suspend ?? false) !== suspend) {
    return place.deliveries.patch(name, { metadata: { uid }, spec: { suspend: suspend || null } });
  }
  note(`${name} ${suspend ? "is paused already" : "is not paused"}.`);
  return delivery;
}
