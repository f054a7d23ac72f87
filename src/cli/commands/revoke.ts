import type { Command } from "commander";
import { type Cluster, clusters, MIRROR_ANNOTATION, ROOT } from "../../api/cluster.ts";
import { UsageError } from "../../runtime/errors.ts";
import { memberOf } from "../../views/member.ts";
import { nameList } from "../../views/names.ts";
import { durationOption, oneClusterName } from "../arguments.ts";
import { addContextFlags, type Context, type ContextFlags, inContext } from "../context.ts";
import { confirm, isInteractive } from "../question.ts";
import { examples, type Finish } from "../subcommand.ts";
import { note, print } from "../terminal.ts";
import { INTERRUPTED_EXIT_CODE, waitFor } from "../wait.ts";

interface RevokeFlags extends ContextFlags {
  waitTimeout: number;
  yes?: boolean;
}

export function define(command: Command, finish: Finish): void {
  command
    .summary("expel a cluster from the fleet")
    .description(
      "Expels a cluster: its key is refused from now on, and that cannot be undone. " +
        "Deleting its Cluster object would only forget it until it next connects.",
    )
    .argument("<CLUSTER>", "its name", oneClusterName)
    .addOption(durationOption("--wait-timeout", "how long to wait for the root's daemon, in case it is down", 30))
    .option("-y, --yes", "do not ask");
  addContextFlags(command)
    .addHelpText(
      "after",
      examples({
        "Expel a stolen box": "revoke store-7",
        "Give its name to a new one": "token create --replace store-7",
      }),
    )
    .action(async (name: string, flags: RevokeFlags) => {
      if (name === ROOT) throw new UsageError("the root cannot be revoked, because it holds the fleet's CA");
      finish(await inContext(flags, (context) => revoke(context, name, flags)));
    });
}

async function revoke(context: Context, name: string, flags: RevokeFlags): Promise<number> {
  const objects = context.client.resource(clusters);
  const all = await objects.list();
  const cluster = all.find(({ metadata }) => metadata.name === name);
  if (!cluster)
    throw new Error(`context ${context.name} has no cluster ${name}; \`clustercontroller tree\` lists them`);
  if (cluster.metadata.annotations?.[MIRROR_ANNOTATION] !== undefined) {
    throw new Error(`context ${context.name} has only a read-only mirror of ${name}; revoke it in the root's context`);
  }

  const members = all.map(memberOf);
  const children = members.filter(({ home, phase }) => home === name && phase !== "Revoked").map((child) => child.name);
  const orphans = `${name} is the home parent of ${nameList(children, 12)}. Give each a new spec.parent with \`kubectl edit ccl\`.`;
  const warnings = children.length > 0 ? [orphans] : [];
  note(...warnings);
  if (!cluster.spec?.revoked && !flags.yes && isInteractive()) {
    await confirm(
      `Expel ${name} from the fleet of context ${context.name} for good?`,
      process.stderr.isTTY ? [] : warnings,
    );
  }

  const { end } = await waitFor<Cluster>(objects, name, {
    write: () => objects.patch(name, { metadata: { uid: cluster.metadata.uid }, spec: { revoked: true } }),
    until: ({ status }) => status?.phase === "Revoked",
    say: note,
    timeoutSeconds: flags.waitTimeout,
  });
  if (end === "deleted") throw new Error(`the Cluster ${name} was deleted before its revocation was confirmed`);
  if (end === "done") {
    print([`${name} revoked`]);
    return 0;
  }
  note(`${name} is marked, but not yet revoked. The root's daemon revokes it as soon as it runs.`);
  return end === "interrupted" ? INTERRUPTED_EXIT_CODE : 1;
}
