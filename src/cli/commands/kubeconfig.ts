import type { Command } from "commander";
import { portableUser, type ResolvedContext } from "../../kube/kubeconfig.ts";
import { UsageError } from "../../runtime/errors.ts";
import { nameList } from "../../views/names.ts";
import { type LabelFlags, labelsOption, SELECTOR_HELP, selectorSpec } from "../arguments.ts";
import { addContextFlags, type ContextFlags, inContext } from "../context.ts";
import { addGatewayFlags, clusterPrefix, findGateway, type GatewayFlags } from "../gateway.ts";
import { type OutputFlags, outputOption, printData } from "../output.ts";
import { makeStdoutPrivate } from "../private-output.ts";
import { clusterLookUp, NO_MATCH } from "../selection.ts";
import { examples } from "../subcommand.ts";
import { note } from "../terminal.ts";

export function define(command: Command): void {
  command
    .summary("print a kubeconfig that reaches clusters through the gateway")
    .description(
      "Prints a kubeconfig with one context for each selected cluster, named after it. " +
        "It holds your own credentials, so a file that it is redirected to gets mode 0600.",
    )
    .argument("[SELECTOR]", `${SELECTOR_HELP}; optional with -l`)
    .allowExcessArguments()
    .addOption(labelsOption())
    .addOption(outputOption());
  addContextFlags(addGatewayFlags(command))
    .addHelpText(
      "after",
      examples({
        "One cluster, which is then the current context": "kubeconfig paris > paris.kubeconfig",
        "Every edge cluster; choose one with kubectl's --context": "kubeconfig -l tier=edge > edge.kubeconfig",
      }),
    )
    .action((selector: string | undefined, flags: ContextFlags & GatewayFlags & LabelFlags & OutputFlags) => {
      if (command.args.length > 1) {
        throw new UsageError("kubeconfig takes one selector; quote it, as in '*', so that the shell leaves it alone");
      }
      const lookUp = clusterLookUp(selectorSpec(selector, flags));
      return inContext(flags, async (context) => {
        const { names, unknown } = await lookUp(context);
        if (unknown.length > 0) throw new Error(`there is no cluster ${nameList(unknown, 12)}`);
        if (names.length === 0) throw new Error(NO_MATCH);
        const gateway = await findGateway(context, flags);
        makeStdoutPrivate();
        printData(kubeconfigOf(names, gateway, context.connection.context), flags.output ?? "yaml");
        if (names.length > 1) note(`It has ${names.length} contexts and no current one; choose with --context.`);
      });
    });
}

function kubeconfigOf(names: readonly string[], gateway: ResolvedContext["cluster"], origin: ResolvedContext): object {
  // kubectl merges files entry by entry, so a plain name could pair our server with another file's credentials.
  const entryName = (name: string): string => `${name}-via-${origin.name}`;
  const user = entryName(origin.user.name);
  return {
    apiVersion: "v1",
    kind: "Config",
    // Among several, any default would send a careless write to a cluster that nobody chose.
    "current-context": names.length === 1 ? names[0] : undefined,
    contexts: names.map((name) => ({ name, context: { cluster: entryName(name), user } })),
    clusters: names.map((name) => ({
      name: entryName(name),
      cluster: {
        server: gateway.server + clusterPrefix(name),
        "certificate-authority-data": gateway.caData,
        "proxy-url": gateway.proxyUrl,
      },
    })),
    users: [{ name: user, user: portableUser(origin.user) }],
  };
}
