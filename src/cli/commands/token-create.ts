import { type Command, InvalidArgumentError, Option } from "commander";
import { type Cluster, clusters, DNS_LABEL, ROOT } from "../../api/cluster.ts";
import { configMaps, secrets } from "../../api/core.ts";
import { labelKeyProblem, labelValueProblem } from "../../api/label-selector.ts";
import { compileSelector } from "../../api/selector.ts";
import { CA_CONFIG_MAP, caFingerprint } from "../../identity/fingerprint.ts";
import {
  formatToken,
  MAX_TOKEN_USES,
  newToken,
  type TokenRecord,
  tokenSecret,
  tokenVerifier,
} from "../../identity/token.ts";
import { formatDuration } from "../../runtime/duration.ts";
import { UsageError } from "../../runtime/errors.ts";
import { shellWord } from "../../runtime/shell.ts";
import { memberOf } from "../../views/member.ts";
import { count } from "../../views/names.ts";
import { oneClusterName, seconds } from "../arguments.ts";
import { addContextFlags, type Context, type ContextFlags, inContext, namespaceOption } from "../context.ts";
import { type OutputFlags, outputOption, printData } from "../output.ts";
import { makeStdoutPrivate } from "../private-output.ts";
import { examples } from "../subcommand.ts";
import { note, print } from "../terminal.ts";

const MAX_LABELS = 64;

interface CreateFlags extends ContextFlags, OutputFlags {
  namespace: string;
  ttl: number;
  uses: number;
  label?: Record<string, string>;
  cluster?: string;
  parent?: string;
  replace?: string;
}

export function defineCreate(command: Command): void {
  command
    .summary("make a token, and print it")
    .description(
      "Makes a join token. Only the token goes to stdout, and it cannot be shown again. A file that it is redirected to gets mode 0600.",
    )
    .addOption(
      new Option("--ttl <duration>", "how long it is good for; 0 is for ever")
        .argParser(seconds)
        .default(86_400, "24h"),
    )
    .option("--uses <count>", "how many clusters may join with it", parseUses, 1)
    .option("--label <key=value>", "a label for those clusters; repeat it, or use commas", addLabels)
    .option("--cluster <glob>", "the names that they may take, such as 'store-*'", checkedSelector)
    .option("--parent <name>", "their home parent (default: the daemon that they join through)", oneClusterName)
    .addOption(
      new Option("--replace <name>", "a new box takes this cluster's name, labels and home, and the old key is revoked")
        .argParser(oneClusterName)
        .conflicts(["uses", "label", "cluster", "parent"]),
    )
    .addOption(namespaceOption())
    .addOption(outputOption());
  addContextFlags(command)
    .addHelpText(
      "after",
      examples({
        "Let one cluster join within a day": "token create > token",
        "Let fifty stores join under eu":
          "token create --uses 50 --ttl 7d --cluster 'store-*' --parent eu --label tier=edge",
        "Replace a box whose disk died": "token create --replace store-7",
      }),
    )
    .action((flags: CreateFlags) => {
      if (flags.replace === ROOT)
        throw new UsageError("the root cannot be replaced; restore its cluster from a backup");
      return inContext(flags, (context) => create(context, flags));
    });
}

function parseUses(text: string): number {
  const uses = /^\d+$/.test(text) ? Number(text) : 0;
  if (uses < 1 || uses > MAX_TOKEN_USES) throw new InvalidArgumentError(`Give a number from 1 to ${MAX_TOKEN_USES}.`);
  return uses;
}

function addLabels(text: string, previous: Record<string, string> = {}): Record<string, string> {
  const labels = { ...previous };
  for (const pair of text.split(",")) {
    const [, key, value = ""] = /^([^=]*)=(.*)$/s.exec(pair.trim()) ?? [];
    if (key === undefined) throw new InvalidArgumentError("Write key=value.");
    const problem = labelKeyProblem(key) ?? labelValueProblem(value);
    if (problem) throw new UsageError(problem);
    labels[key] = value;
  }
  if (Object.keys(labels).length > MAX_LABELS) throw new UsageError(`a token may have ${MAX_LABELS} labels at most`);
  return labels;
}

function checkedSelector(clusterSelector: string): string {
  compileSelector({ clusterSelector });
  return clusterSelector;
}

/** Only the root has the CA, so this also tells that the context is the right one. */
export async function rootCaFingerprint({ client, name }: Context, namespace: string): Promise<string> {
  const certificate = (await client.resource(configMaps, namespace).get(CA_CONFIG_MAP))?.data?.["ca.crt"];
  if (!certificate) {
    throw new Error(
      `context ${name} has no root daemon in namespace ${namespace}; start it first, or pass its --context or --namespace`,
    );
  }
  try {
    return caFingerprint(certificate);
  } catch {
    throw new Error(`the ConfigMap ${namespace}/${CA_CONFIG_MAP} holds no certificate; restart the root's daemon`);
  }
}

/** A token as it may be shown. The verifier is left out, because it is enough to join with. */
interface TokenDescription extends Omit<TokenRecord, "version" | "verifier" | "usedBy"> {
  state: "Valid" | "Spent" | "Expired";
  used: number;
}

export function describeToken(record: TokenRecord, nowMs: number): TokenDescription {
  const { id, expiresAt, uses, usedBy, labels, cluster, parent, replace } = record;
  const expired = expiresAt !== undefined && Date.parse(expiresAt) <= nowMs;
  const state = usedBy.length >= uses ? "Spent" : expired ? "Expired" : "Valid";
  return { id, state, expiresAt, uses, used: usedBy.length, labels, cluster, parent, replace };
}

async function create(context: Context, flags: CreateFlags): Promise<void> {
  const { namespace, ttl, uses, label: labels = {}, cluster, parent, replace } = flags;
  const token = newToken(await rootCaFingerprint(context, namespace));
  const address = await addressToJoin(context, flags);
  const nowMs = Date.now();
  const record: TokenRecord = {
    version: 1,
    id: token.id,
    verifier: tokenVerifier(token),
    expiresAt: ttl === 0 ? undefined : new Date(nowMs + ttl * 1000).toISOString(),
    uses,
    usedBy: [],
    labels,
    cluster,
    parent,
    replace,
  };
  makeStdoutPrivate();
  await context.client.resource(secrets, namespace).create(tokenSecret(record, namespace));

  if (flags.output) return printData({ token: formatToken(token), ...describeToken(record, nowMs) }, flags.output);
  print([formatToken(token)]);
  const name = replace ?? (cluster && DNS_LABEL.test(cluster) ? cluster : "NAME");
  note(
    `Token ${token.id} lets ${count(uses, "cluster")} join, ${ttl ? `within ${formatDuration(ttl * 1000)}` : "at any time"}:`,
    `  clustercontroller -n ${name} -p ${shellWord(address ?? "HOST:PORT")} -k KUBECONFIG --join-token-file FILE`,
  );
}

/** Checks that --parent or --replace names a fitting cluster, and gives the address of the home parent to be. */
async function addressToJoin(context: Context, { parent, replace }: CreateFlags): Promise<string | undefined> {
  const objects = context.client.resource(clusters);
  const named = async (flag: string, name: string): Promise<Cluster> => {
    const cluster = await objects.get(name);
    if (!cluster)
      throw new UsageError(`${flag} ${name} is no cluster of this fleet; \`clustercontroller tree\` lists them`);
    return cluster;
  };

  if (parent !== undefined && parent !== ROOT) {
    const { spec, status } = await named("--parent", parent);
    if (spec?.revoked || status?.phase === "Revoked")
      throw new UsageError(`--parent ${parent} is revoked; choose another`);
    if (!status?.listen)
      throw new UsageError(`--parent ${parent} accepts no children; give its daemon --tunnel-listen`);
    return status.listen;
  }
  let home = ROOT;
  if (replace !== undefined) {
    const old = memberOf(await named("--replace", replace));
    if (old.phase === "Online") note(`warning: ${replace} is online, and will be expelled when this token is used`);
    home = old.home ?? ROOT;
  }
  // The address is only for a hint, which is not worth a failure.
  return (await objects.get(home).catch(() => undefined))?.status?.listen;
}
