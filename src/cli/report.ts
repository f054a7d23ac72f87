import { type ClusterController, COMMAND_DEFAULTS, clusterControllers } from "../api/cluster-controller.ts";
import { findCondition } from "../api/meta.ts";
import { RESULT_STATES } from "../api/result.ts";
import { count, nameOrder } from "../views/names.ts";
import { loadResults, writes } from "../views/results.ts";
import type { StateFlags } from "./arguments.ts";
import { type Context, find } from "./context.ts";
import { isCurrent } from "./follow.ts";
import { type OutputFlags, printData } from "./output.ts";
import { resultView } from "./result-view.ts";
import { note, print } from "./terminal.ts";

export async function getCommand(context: Context, name: string): Promise<ClusterController> {
  const command = await find(context.client.resource(clusterControllers), name);
  if (command) return command;
  throw new Error(
    `context ${context.name} has no command named ${name}; \`${context.hint("kubectl get ccs")}\` lists them`,
  );
}

/** What a command does, for a question to the user. */
export function requestLine({ spec }: ClusterController): string {
  if (spec.manifests) return `apply ${count(spec.manifests.length, "object")}`;
  if (spec.manifestsFrom) return `apply the manifests in the Secret ${spec.manifestsFrom.secretKeyRef.name}`;
  return `${spec.method ?? COMMAND_DEFAULTS.method} ${spec.url}`;
}

/** Prints a command's results, and their sum on stderr. Gives the exit code. */
export async function report(
  context: Context,
  command: ClusterController,
  { output, state, brief }: OutputFlags & StateFlags & { brief: boolean },
): Promise<number> {
  const { name } = command.metadata;
  const all = await loadResults(context.client, command);
  const order = nameOrder();
  const shown = [...all].filter(([, result]) => state?.includes(result.state) ?? true).sort(([a], [b]) => order(a, b));
  let shortened = false;
  if (output) {
    printData(Object.fromEntries(shown), output);
  } else if (shown.length > 0) {
    const view = resultView(new Map(shown), { brief, write: writes(command) });
    shortened = view.shortened;
    print(view.lines);
    if (process.stdout.isTTY) note("");
  }

  const { phase, selected = 0, pending = 0, conditions } = command.status ?? {};
  if (!isCurrent(command)) {
    note(
      `${name}: no daemon has picked up ${command.status ? "its latest edit, so these results are older" : "this command"}`,
    );
    return 1;
  }
  if (phase === "Invalid" || selected === 0) {
    note(`error: ${name}: ${findCondition(conditions, "Succeeded")?.message ?? "no cluster is selected"}`);
    return phase === "Invalid" ? 2 : 1;
  }

  const states = [...all.values()].map((result) => result.state);
  const sums = RESULT_STATES.filter((each) => states.includes(each)).map(
    (each) => `${states.filter((other) => other === each).length} ${each.toLowerCase()}`,
  );
  if (pending > 0) sums.push(`${pending} pending (${findCondition(conditions, "Complete")?.message})`);
  note(`${name}: ${sums.join(", ")}${command.spec.dryRun ? " (dry run: nothing was changed)" : ""}`);
  if (shortened) note(`  in full:    ${context.hint(`clustercontroller results ${name}`)}`);
  if (phase === "Halted") {
    note(
      `  resume it:  ${context.hint(`clustercontroller retry ${name}`)}`,
      `  stop it:    ${context.hint(`kubectl delete ccs ${name}`)}`,
    );
  } else if (states.includes("Failed") || states.includes("Expired")) {
    note(`  try again:  ${context.hint(`clustercontroller retry ${name}`)}`);
  }
  const missing = selected - pending - all.size;
  if (missing > 0) throw new Error(`${missing} of the results are gone; the command was deleted or edited just now`);
  return phase === "Succeeded" ? 0 : 1;
}
