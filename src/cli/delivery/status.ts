import type { Command } from "commander";
import { waitTimeoutOption } from "../follow.ts";
import { outputOption } from "../output.ts";
import { examples, type Finish } from "../subcommand.ts";
import { currentStanding, followAndReport, show, type WaitFlags, warnIfUnkept } from "./follow.ts";
import { addNameArgument, getDelivery, inPlace, type Place } from "./look-up.ts";
import { followRemoval } from "./remove.ts";

export function define(command: Command, finish: Finish): void {
  addNameArgument(command)
    .summary("show each cluster's revision and state")
    .description(
      "Shows each cluster's revision and state, with equal ones together. An offline cluster shows the last that is known. " +
        "Only with --wait does the exit code say whether it is Ready.",
    )
    .option("--wait", "follow it until it is Ready, has failed or waits for a person")
    .addOption(waitTimeoutOption("it").implies({ wait: true }))
    .addOption(outputOption())
    .addHelpText(
      "after",
      examples({
        "See how far each cluster is": "delivery status shop",
        "Fail a pipeline unless it gets Ready": "delivery status shop --wait --wait-timeout 15m",
      }),
    )
    .action(async (name: string, flags: WaitFlags) =>
      finish(await inPlace(flags, (place) => status(place, name, flags))),
    );
}

async function status(place: Place, name: string, flags: WaitFlags): Promise<number> {
  const delivery = await getDelivery(place, name);
  if (flags.wait)
    return (delivery.metadata.deletionTimestamp ? followRemoval : followAndReport)(place, delivery, flags);
  show(place, await currentStanding(place, delivery), { output: flags.output, brief: false });
  await warnIfUnkept(place);
  return 0;
}
