import {
  type ClusterController,
  COMMAND_DEFAULTS,
  type CommandSpec,
  clusterControllers,
} from "../api/cluster-controller.ts";
import { findCondition } from "../api/meta.ts";
import { groupBy } from "../runtime/collections.ts";
import { shellWord } from "../runtime/shell.ts";
import { count, nameList } from "../views/names.ts";
import { OUTCOMES, outcomeOf, type Standing, writes } from "../views/results.ts";
import type { StateFlags } from "./arguments.ts";
import { type Context, find } from "./context.ts";
import { awaitsRetry, type Followed, isCurrent, noteHowToFollow } from "./follow.ts";
import { type OutputFlags, printData } from "./output.ts";
import { adviceLines, hasLostContent, remedyFor } from "./remedy.ts";
import { resultView } from "./result-view.ts";
import { loadStandings } from "./standing.ts";
import { note, print } from "./terminal.ts";
import { INTERRUPTED_EXIT_CODE } from "./wait.ts";

const OBJECT_PATH =
  /^\/(?:api|apis\/(?<group>[\w.-]+))\/\w+(?:\/namespaces\/(?<namespace>[\w-]+))?\/(?<plural>\w+)(?:\/(?<name>[\w.:-]+))?\/?$/;

type ReportOptions = OutputFlags & StateFlags & { brief: boolean };
type Row = [cluster: string, result: Standing];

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

/** Reports a command as it stood when the wait for it ended. Gives the exit code. */
export async function reportFollowed(
  context: Context,
  { end, object: command }: Followed,
  options: ReportOptions,
): Promise<number> {
  if (end === "done") return report(context, command, options);
  const { name } = command.metadata;
  // The wait may have run out because the API server is away.
  await report(context, command, options).finally(() =>
    noteHowToFollow(context, name, `Stopped waiting. ${name} is still running.`),
  );
  return end === "interrupted" ? INTERRUPTED_EXIT_CODE : 1;
}

/** Prints a command's results, and their sum on stderr. Gives the exit code. */
export async function report(context: Context, command: ClusterController, options: ReportOptions): Promise<number> {
  const { name } = command.metadata;
  const rows = [...(await loadStandings(context, command))];
  const { shortened } = printRows(command, rows, options);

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
  if (awaitsRetry(command)) {
    note(`${name}: no daemon has picked up its retry, so these results are older`);
    return 1;
  }

  const answered = rows.filter(([, { state }]) => state !== "Pending");
  // A write has happened whatever became of its answer, but a read is nothing else.
  const isCut = ({ state, truncated }: Standing): boolean => state === "Succeeded" && !!truncated && !writes(command);
  const byOutcome = groupBy(answered, ([, result]) => (isCut(result) ? "Cut" : outcomeOf(result)));
  const sums = [...OUTCOMES, "Cut" as const].flatMap((outcome) => {
    const members = byOutcome.get(outcome);
    return members ? `${members.length} ${outcome.toLowerCase()}` : [];
  });
  if (pending > 0 && selected > answered.length) {
    sums.push(`${selected - answered.length} pending (${findCondition(conditions, "Complete")?.message})`);
  }
  note(`${name}: ${sums.join(", ")}${command.spec.dryRun ? " (dry run: nothing was changed)" : ""}`);
  const ranNowhere = byOutcome.get("Skipped")?.length === selected;
  if (ranNowhere) note(`error: ${name} ran nowhere, because every selected cluster was skipped`);
  const cut = byOutcome.get("Cut")?.map(([cluster]) => cluster);
  if (cut) {
    note(
      `error: the answer of ${nameList(cut, 5)} is not whole`,
      `  read it all:  ${context.hint(wholeRead(command.spec, cut))}`,
    );
  }
  if (shortened) note(`  in full:    ${context.hint(`clustercontroller results ${name}`)}`);
  note(...adviceLines(answered, command.spec), ...retryHints(context, command, answered, ranNowhere));
  const missing = selected - pending - answered.length;
  if (missing > 0) throw new Error(`${missing} of the results are gone; the command was deleted or edited just now`);
  return phase === "Succeeded" && !cut && !ranNowhere ? 0 : 1;
}

function printRows(
  command: ClusterController,
  rows: readonly Row[],
  { output, state, brief }: ReportOptions,
): { shortened: boolean } {
  const shown = rows.filter(([, result]) => state?.includes(result.state) ?? true);
  if (output) {
    // Each key of the map is a cluster, so the command's name goes in the values.
    const named = shown.map(([cluster, result]) => [cluster, { ...result, command: command.metadata.name }]);
    printData(Object.fromEntries(named), output);
  }
  if (output || shown.length === 0) return { shortened: false };
  const view = resultView(new Map(shown), { brief, write: writes(command) });
  print(view.lines);
  if (process.stdout.isTTY) note("");
  return view;
}

function retryHints(
  { hint }: Context,
  { metadata: { name }, spec, status }: ClusterController,
  rows: readonly Row[],
  ranNowhere: boolean,
): string[] {
  const failures = rows.filter(([, { state }]) => state === "Failed" || state === "Expired");
  const canHelp = ranNowhere || failures.some(([, result]) => !remedyFor(result, spec));
  const retry = `clustercontroller retry ${name}`;
  if (status?.phase !== "Halted") {
    return canHelp && !hasLostContent(spec, status?.pending ?? 0) ? [`  try again:  ${hint(retry)}`] : [];
  }
  const reason = findCondition(status.conditions, "Complete")?.reason;
  const stop = `  stop it:    ${hint(`kubectl delete ccs ${name}`)}`;
  // It goes on by itself once its Secret is mended.
  if (reason === "SecretInvalid") return [stop];
  // Retrying a failure that will repeat would only halt it again.
  const isStuck = failures.length > 0 && !canHelp && reason === "Halted";
  return [isStuck ? `  go on:      ${hint(`${retry} --state Expired,Skipped`)}` : `  resume it:  ${hint(retry)}`, stop];
}

/** The `get` that reads the same through the gateway, where an answer may be of any size. */
function wholeRead({ url = "", clusterSelector = "*" }: CommandSpec, cut: readonly string[]): string {
  const [path = "", query] = url.split("?", 2);
  const { group, namespace, plural, name } = OBJECT_PATH.exec(path)?.groups ?? {};
  const get = `clustercontroller get ${shellWord(cut.length <= 5 ? cut.join(",") : clusterSelector)}`;
  if (!plural) return `${get} TYPE, or kubectl get --raw with \`clustercontroller kubeconfig\``;
  const scope = namespace ? `-n ${namespace}` : name ? undefined : "-A";
  const words = [get, group ? `${plural}.${group}` : plural, name, scope, "-o json", query && "(and your filters)"];
  return words.filter(Boolean).join(" ");
}
