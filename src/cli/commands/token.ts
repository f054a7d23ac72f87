import type { Command } from "commander";
import { type Secret, secrets } from "../../api/core.ts";
import { parseToken, readTokenSecret, TOKEN_ID, TOKEN_SELECTOR, tokenSecretName } from "../../identity/token.ts";
import { formatDuration } from "../../runtime/duration.ts";
import { UsageError } from "../../runtime/errors.ts";
import { addContextFlags, type Context, type ContextFlags, inContext, namespaceOption } from "../context.ts";
import { type OutputFlags, outputOption, printData, tableLines } from "../output.ts";
import { examples } from "../subcommand.ts";
import { note, print } from "../terminal.ts";
import { defineCreate, describeToken, rootCaFingerprint } from "./token-create.ts";

interface TokenFlags extends ContextFlags, OutputFlags {
  namespace: string;
}

export function define(command: Command): void {
  command
    .summary("create, list and delete join tokens")
    .description("A join token lets a new cluster into the fleet. Tokens are kept in the root's cluster.")
    .addHelpText("after", examples({ "Let one cluster join": "token create > token" }));

  defineCreate(command.command("create"));

  addContextFlags(command.command("list").alias("ls"))
    .description("list the tokens, without their secrets")
    .addOption(namespaceOption())
    .addOption(outputOption())
    .addHelpText("after", examples({ "See which can still be used": "token list" }))
    .action((flags: TokenFlags) => inContext(flags, (context) => list(context, flags)));

  addContextFlags(command.command("delete"))
    .description("delete tokens; clusters that have joined with them stay")
    .argument("<ID...>", "as `token list` shows it, or the whole token")
    .addOption(namespaceOption())
    .addHelpText("after", examples({ "Withdraw a token that has leaked": "token delete 3f9a1c0be742" }))
    .action((words: string[], flags: TokenFlags) => {
      const ids = [...new Set(words.map(idOf))];
      return inContext(flags, (context) => remove(context, ids, flags));
    });
}

async function list(context: Context, { namespace, output }: TokenFlags): Promise<void> {
  const stored = await context.client.resource(secrets, namespace).list({ labelSelector: TOKEN_SELECTOR });
  if (stored.length === 0) await rootCaFingerprint(context, namespace);
  const nowMs = Date.now();
  const createdAt = ({ metadata }: Secret): string => metadata.creationTimestamp ?? "";
  const tokens = stored
    .toSorted((a, b) => createdAt(a).localeCompare(createdAt(b)))
    .flatMap((secret) => {
      const record = readTokenSecret(secret);
      if (!record) note(`warning: the Secret ${secret.metadata.name} is damaged, or from a later version`);
      return record ? [describeToken(record, nowMs)] : [];
    });
  if (output) return printData(tokens, output);
  if (tokens.length === 0) return note("There are no tokens. `clustercontroller token create` makes one.");

  const rows = tokens.map(({ id, state, used, uses, expiresAt, cluster = "", parent = "", replace = "", labels }) => {
    const leftMs = Date.parse(expiresAt ?? "") - nowMs;
    const expires = leftMs > 0 ? `in ${formatDuration(leftMs)}` : `${formatDuration(-leftMs)} ago`;
    const pairs = Object.entries(labels).map((pair) => pair.join("="));
    return [id, state, `${used}/${uses}`, expiresAt ? expires : "never", cluster, parent, replace, pairs.join(",")];
  });
  print(tableLines(["ID", "STATE", "USED", "EXPIRES", "CLUSTER", "PARENT", "REPLACES", "LABELS"], rows));
}

function idOf(word: string): string {
  if (TOKEN_ID.test(word)) return word;
  if (word.includes(".")) return parseToken(word).id;
  throw new UsageError("a token's ID is 12 hex digits; `clustercontroller token list` shows them");
}

async function remove({ client, name }: Context, ids: readonly string[], { namespace }: TokenFlags): Promise<void> {
  const missing: string[] = [];
  for (const id of ids) {
    if (await client.resource(secrets, namespace).delete(tokenSecretName(id))) print([`token ${id} deleted`]);
    else missing.push(id);
  }
  if (missing.length > 0)
    throw new Error(`context ${name} has no token ${missing.join(", ")} in namespace ${namespace}`);
}
