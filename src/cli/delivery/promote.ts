import type { Command } from "commander";
import { ALLOW_REMOVAL_ANNOTATION, type Delivery, PROMOTE_ANNOTATION } from "../../api/delivery.ts";
import { confirm, isInteractive } from "../question.ts";
import { examples, type Finish } from "../subcommand.ts";
import { note } from "../terminal.ts";
import { addWaitFlags, currentStanding, followAndReport, type WaitFlags } from "./follow.ts";
import { addNameArgument, annotate, getLivingDelivery, inPlace, type Place } from "./look-up.ts";

interface PromoteFlags extends WaitFlags {
  allowRemoval?: boolean;
  yes?: boolean;
}

export function define(command: Command, finish: Finish): void {
  addNameArgument(command)
    .summary("approve a stage, or pass a halt")
    .description(
      "Passes the approval or the halt that `delivery status` shows, and no later one. Then it follows the clusters.",
    )
    .option("--allow-removal", "pass a halt that removes objects, too")
    .option("-y, --yes", "do not ask");
  addWaitFlags(command)
    .addHelpText(
      "after",
      examples({
        "Let the next stage begin": "delivery promote shop",
        "Let a revision drop most of its objects": "delivery promote shop --allow-removal",
      }),
    )
    .action(async (name: string, flags: PromoteFlags) =>
      finish(await inPlace(flags, (place) => promote(place, name, flags))),
    );
}

async function promote(place: Place, name: string, flags: PromoteFlags): Promise<number> {
  const delivery = await getLivingDelivery(place, name);
  const { halt, phase, unseen, message } = await currentStanding(place, delivery);
  if (unseen) throw new Error(`${name}: ${message}, so there is no halt to pass yet`);
  if (!halt) throw new Error(`${name} is ${phase} and waits for no person, so there is nothing to promote`);
  const isRemoval = halt.reason === "MassRemoval";
  const cause = `${halt.reason}: ${halt.message}`;
  note(cause);
  if (isRemoval && !flags.allowRemoval) {
    throw new Error(`this removes objects; to allow that: ${place.line(`delivery promote ${name} --allow-removal`)}`);
  }
  if (!flags.yes && isInteractive()) {
    await confirm(`Let ${name} go on in context ${place.name}?`, process.stderr.isTTY ? [] : [cause]);
  }
  const asked = await annotate(place, delivery, {
    [isRemoval ? ALLOW_REMOVAL_ANNOTATION : PROMOTE_ANNOTATION]: halt.id,
  });
  note(`${name} promoted`);
  const reflects = ({ status }: Delivery): boolean => status?.halt?.id !== halt.id;
  return followAndReport(place, asked, flags, reflects);
}
