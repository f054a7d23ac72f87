import type { Command } from "commander";
import * as diff from "../delivery/diff.ts";
import * as history from "../delivery/history.ts";
import * as list from "../delivery/list.ts";
import { addPlaceFlags } from "../delivery/look-up.ts";
import { pause, resume } from "../delivery/pause.ts";
import * as promote from "../delivery/promote.ts";
import * as remove from "../delivery/remove.ts";
import * as render from "../delivery/render.ts";
import * as retry from "../delivery/retry.ts";
import * as rollback from "../delivery/rollback.ts";
import * as status from "../delivery/status.ts";
import { examples, type Finish, type Subcommand } from "../subcommand.ts";

/** In the order of the help. Each is given the flags that lead to the cluster. */
const PARTS: Record<string, Subcommand> = {
  list,
  status,
  diff,
  render,
  history,
  rollback,
  pause,
  resume,
  retry,
  promote,
  remove,
};

export function define(command: Command, finish: Finish): void {
  command
    .summary("inspect, roll back, pause and remove deliveries")
    .description("A Delivery keeps the selected clusters running a set of objects. `deliver` creates and updates one.")
    .addHelpText("after", examples({ "See how far each cluster is": "delivery status shop" }));
  for (const [name, part] of Object.entries(PARTS)) {
    const below = command.command(name);
    part.define(below, finish);
    addPlaceFlags(below);
  }
}
