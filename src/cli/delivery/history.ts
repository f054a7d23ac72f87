import type { Command } from "commander";
import { type OutputFlags, outputOption, printData } from "../output.ts";
import { examples } from "../subcommand.ts";
import { note, print } from "../terminal.ts";
import { notPickedUp } from "./advice.ts";
import { currentStanding } from "./follow.ts";
import { addNameArgument, getDelivery, inPlace, type Place, type PlaceFlags } from "./look-up.ts";
import { historyLines } from "./view.ts";

export function define(command: Command): void {
  addNameArgument(command)
    .description("list the revisions that are kept, oldest first")
    .addOption(outputOption())
    .addHelpText("after", examples({ "Find a revision to go back to": "delivery history shop" }))
    .action((name: string, flags: PlaceFlags & OutputFlags) => inPlace(flags, (place) => history(place, name, flags)));
}

async function history(place: Place, name: string, { output }: OutputFlags): Promise<void> {
  const delivery = await getDelivery(place, name);
  const revisions = delivery.status?.history ?? [];
  if (output) printData(revisions, output);
  else if (revisions.length > 0) print(historyLines(revisions, Date.now()));
  else note(`${name} has no revision yet.`);
  const standing = await currentStanding(place, delivery);
  if (standing.unseen) note(notPickedUp(standing));
  if (standing.phase === "Invalid") note(`warning: its latest change made no revision: ${standing.message}`);
}

export function noSuchRevision(name: string, wanted: number, kept: readonly number[]): Error {
  return new Error(`${name} has no revision ${wanted}; it keeps ${kept.join(", ") || "none yet"}`);
}
