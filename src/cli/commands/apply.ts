import type { Command } from "commander";
import { COMMAND_DEFAULTS, type CommandSpec, LONG_TIMEOUT_SECONDS } from "../../api/cluster-controller.ts";
import type { Manifest } from "../../api/manifests.ts";
import { SKIPPED_HOOK } from "../../api/result.ts";
import { isUnwantedHook } from "../../apply/hooks.ts";
import { UsageError } from "../../runtime/errors.ts";
import { count, nameList } from "../../views/names.ts";
import { SELECTOR_HELP } from "../arguments.ts";
import { withManifests } from "../carrier.ts";
import { addCommandFlags, type CommandFlags, commandSpec, secretSourceOption } from "../command-flags.ts";
import { inContext, namespaceName } from "../context.ts";
import { readManifests } from "../manifest-files.ts";
import { randomName } from "../naming.ts";
import { examples, type Finish } from "../subcommand.ts";
import { type Submission, submit } from "../submit.ts";
import { note } from "../terminal.ts";

interface ApplyFlags extends CommandFlags {
  filename?: string[];
  recursive?: boolean;
  manifestsFrom?: CommandSpec["manifestsFrom"];
  namespace?: string;
  forceConflicts?: boolean;
}

export function define(command: Command, finish: Finish): void {
  command
    .summary("apply manifests to each selected cluster")
    .description(
      "Reads manifests as kubectl does, applies them server-side in each cluster, and prints what became of each object. " +
        "A bad file is refused before anything is created. With --name, it replaces an earlier apply of that name. Ctrl-C leaves it running.",
    )
    .usage("[flags] [SELECTOR] -f FILE")
    .argument("[SELECTOR]", `${SELECTOR_HELP}; optional with -l`)
    .allowExcessArguments()
    .option(
      "-f, --filename <path>",
      "a file, a directory, or - for stdin; may be repeated",
      (path: string, previous: string[] = []) => [...previous, path],
    )
    .option("-R, --recursive", "read subdirectories too")
    .addOption(secretSourceOption("--manifests-from", "the manifests").conflicts("filename"))
    .option(
      "-n, --namespace <name>",
      `for objects that name none (default: ${COMMAND_DEFAULTS.namespace})`,
      namespaceName,
    )
    .option("--force-conflicts", "take over fields that another manager owns");
  addCommandFlags(command, LONG_TIMEOUT_SECONDS.manifests)
    .addHelpText(
      "after",
      examples({
        "See what a directory would change below eu": "apply 'eu/**' -f manifests/ --dry-run",
        "Apply what `helm template` pipes in": "apply 'eu/**' -n shop -f -",
        "Go a tenth at a time, and halt at a failure": "apply 'store-*' -f shop.yaml --batch-size 10% --wait-for-ready",
      }),
    )
    .action(async () => {
      const flags = command.opts<ApplyFlags>();
      const submission = await submissionOf(command.args, flags);
      finish(submission ? await inContext(flags, (context) => submit(context, submission, flags)) : 0);
    });
}

/** Undefined if the files hold only hooks that are left out. */
async function submissionOf(words: readonly string[], flags: ApplyFlags): Promise<Submission | undefined> {
  const { filename: paths, manifestsFrom, namespace, forceConflicts } = flags;
  if (words.length > 1) {
    throw new UsageError("apply takes one selector; quote it, as in '*', and give each file its own -f");
  }
  if ((words.length === 0 && flags.labels === undefined) || !(paths || manifestsFrom)) {
    throw new UsageError("apply takes SELECTOR -f FILE, as in: clustercontroller apply 'eu/**' -f shop.yaml");
  }
  const spec = commandSpec(words[0], { manifestsFrom, namespace, forceConflicts }, flags);
  const command = { metadata: { name: flags.name ?? randomName("apply") }, spec };
  if (!paths) return { command };

  const all = await readManifests(paths, flags.recursive ?? false);
  const hooks = all.filter(isUnwantedHook);
  if (hooks.length > 0) note(`Skipping ${nameList(hooks.map(titleOf), 20)}: ${SKIPPED_HOOK.message}.`);
  const manifests = all.filter((manifest) => !hooks.includes(manifest));
  if (manifests.length === 0) return undefined;
  // As with kubectl: whoever says `-n staging` does not mean to change production.
  const stray = namespace && manifests.find(({ metadata }) => metadata.namespace && metadata.namespace !== namespace);
  if (stray) {
    throw new UsageError(
      `${titleOf(stray)} names the namespace ${stray.metadata.namespace}, but --namespace is ${namespace}; drop one of them`,
    );
  }
  const summary = `apply ${count(manifests.length, "object")}: ${nameList(manifests.map(titleOf), 6)}`;
  return { ...withManifests(command, manifests, flags.daemonNamespace), summary };
}

function titleOf({ kind, metadata }: Manifest): string {
  return `${kind} ${metadata.name}`;
}
