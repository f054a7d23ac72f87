import { randomBytes } from "node:crypto";
import type { Command } from "commander";
import { ROLLBACK_ANNOTATION } from "../../api/delivery.ts";
import { count } from "../../views/names.ts";
import { confirm, isInteractive } from "../question.ts";
import { examples, type Finish } from "../subcommand.ts";
import { note } from "../terminal.ts";
import { wholeNumber } from "./change-flags.ts";
import { addWaitFlags, currentStanding, follow, leaveRunning, report, type WaitFlags } from "./follow.ts";
import { noSuchRevision } from "./history.ts";
import { addNameArgument, annotate, getLivingDelivery, inPlace, type Place } from "./look-up.ts";
import { countsOf, historyLines } from "./view.ts";

interface RollbackFlags extends WaitFlags {
  to?: number;
  yes?: boolean;
}

export function define(command: Command, finish: Finish): void {
  addNameArgument(command)
    .summary("go back to an earlier revision")
    .description(
      "Makes a new revision with an earlier one's content, and follows it. It holds until the source changes again. " +
        "One that had passed every stage goes to all clusters at once. The selector and the clusters' values stay as they are.",
    )
    .option(
      "--to <n>",
      "as `delivery history` shows it (default: the last before the newest to pass every stage)",
      wholeNumber,
    )
    .option("-y, --yes", "do not ask before a change to several clusters");
  addWaitFlags(command)
    .addHelpText(
      "after",
      examples({
        "Take the last change back": "delivery rollback shop",
        "Go further": "delivery rollback shop --to 4",
      }),
    )
    .action(async (name: string, flags: RollbackFlags) =>
      finish(await inPlace(flags, (place) => rollBack(place, name, flags))),
    );
}

async function rollBack(place: Place, name: string, flags: RollbackFlags): Promise<number> {
  const delivery = await getLivingDelivery(place, name);
  const standing = await currentStanding(place, delivery);
  if (standing.unseen && flags.to === undefined) {
    throw new Error(
      `${name}: ${standing.message}, so it is unclear which revision is the one before; name it with --to`,
    );
  }
  const history = delivery.status?.history ?? [];
  const wanted = flags.to ?? delivery.status?.history?.slice(0, -1).findLast(({ passed }) => passed)?.revision;
  const target = history.find(({ revision }) => revision === wanted);
  const numbers = history.map(({ revision }) => revision);
  if (!target) {
    throw flags.to
      ? noSuchRevision(name, flags.to, numbers)
      : new Error(
          `${name} has no earlier revision ${history.length > 1 ? "that passed every stage; name one with --to" : "to go back to"}`,
        );
  }
  const { selected } = countsOf(standing);
  if (selected > 1 && !flags.yes && isInteractive()) {
    const question = `Take ${count(selected, "cluster")} of context ${place.name} back to revision ${target.revision} of ${name}?`;
    await confirm(question, historyLines(history.slice(history.indexOf(target)), Date.now()));
  }

  const request = `${randomBytes(6).toString("hex")}:${target.revision}`;
  const asked = await annotate(place, delivery, { [ROLLBACK_ANNOTATION]: request });
  note(`Rolling ${name} back to the content of revision ${target.revision}.`);
  if (!flags.wait) return leaveRunning(place, asked, flags);
  const followed = await follow(place, asked, { waitTimeout: flags.waitTimeout });
  const code = await report(place, followed, flags);
  const newest = followed.delivery.status?.history?.at(-1);
  if (code !== 0 || newest?.rollbackOf === target.revision || newest?.revision === target.revision) return code;
  throw new Error(
    `the newest revision of ${name} is not this rollback; see \`${place.line(`delivery history ${name}`)}\``,
  );
}
