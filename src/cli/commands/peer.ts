import { isDeepStrictEqual } from "node:util";
import type { Command } from "commander";
import { advertisements } from "../../api/advertisement.ts";
import {
  type AdvertisementPolicy,
  advertisementPolicies,
  PEER_LABEL,
  POLICY_NAME,
  peerTargetName,
} from "../../api/peering.ts";
import { type ClusterTarget, clusterTargets } from "../../api/target.ts";
import { nodeNameOf } from "../../api/virtual-node.ts";
import { isConflict } from "../../kube/errors.ts";
import { ignoreNotFound } from "../../kube/status.ts";
import { DRAIN_ANNOTATION } from "../../offload/source/drain.ts";
import { type Answer, type Sender, withAnswer } from "../../peering/consumer/policy-edit.ts";
import { messageOf } from "../../runtime/errors.ts";
import { durationOption, oneClusterName } from "../arguments.ts";
import { addContextFlags, type Context, type ContextFlags, inContext } from "../context.ts";
import { type OutputFlags, outputOption, printData } from "../output.ts";
import { evictionLines } from "../peer-evictions.ts";
import { offerLines, readOffers } from "../peer-view.ts";
import { confirm, isInteractive } from "../question.ts";
import { examples, type Finish } from "../subcommand.ts";
import { note, print } from "../terminal.ts";
import { INTERRUPTED_EXIT_CODE, waitFor } from "../wait.ts";

const MAX_ATTEMPTS = 20;

interface AnswerFlags extends ContextFlags {
  waitTimeout: number;
  yes?: boolean;
  force?: boolean;
}

export function define(command: Command, finish: Finish): void {
  command
    .summary("list, accept and refuse offers of resources")
    .description("A provider's Peering offers resources to a consumer, whose AdvertisementPolicy answers it.")
    .addHelpText("after", examples({ "See the offers": "peer list", "Take one": "peer accept paris" }));

  addContextFlags(command.command("list").alias("ls"))
    .description("list the offers that this cluster has received and made")
    .addOption(outputOption())
    .addHelpText("after", examples({ "See which wait for an answer": "peer list" }))
    .action((flags: ContextFlags & OutputFlags) => inContext(flags, (context) => list(context, flags)));

  const answers = [
    ["accept", "accept a cluster's offer, now or when it comes", "Get a virtual node for paris"],
    ["refuse", "refuse a cluster's offer; the pods that run under it are evicted", "Stop using paris"],
  ] as const;
  for (const [word, description, purpose] of answers) {
    const subcommand = command
      .command(word)
      .description(description)
      .argument("<CLUSTER>", "the provider's name", oneClusterName)
      .addOption(durationOption("--wait-timeout", "how long to wait for the daemon, in case it is down", 30));
    if (word === "refuse") {
      subcommand
        .option("-y, --yes", "do not ask before giving up an accepted offer")
        .option("--force", "end its pods at once, whatever their disruption budgets say");
    }
    addContextFlags(subcommand)
      .addHelpText("after", examples({ [purpose]: `peer ${word} paris` }))
      .action(async (name: string, flags: AnswerFlags) => {
        finish(await inContext(flags, (context) => answer(context, word, name, flags)));
      });
  }
}

async function list({ client }: Context, { output }: OutputFlags): Promise<void> {
  const offers = await readOffers(client);
  if (output) printData(offers, output);
  else if (offers.length > 0) print(offerLines(offers));
  else note("There are no offers. A Peering in the provider makes one.");
}

async function answer(context: Context, word: Answer, name: string, flags: AnswerFlags): Promise<number> {
  const offers = context.client.resource(advertisements);
  const { path, phase } = (await offers.get(name))?.status ?? {};
  const forced = flags.force ? await targetOf(context, name) : undefined;
  if (word === "refuse" && (phase === "Accepted" || forced)) await warnOfEvictions(context, name, flags);
  const { generation = 0 } = (await editPolicy(context, word, { name, path })).metadata;
  if (forced) await force(context, forced);
  const { end } = await waitFor<AdvertisementPolicy>(context.client.resource(advertisementPolicies), POLICY_NAME, {
    until: ({ status }) => (status?.conditions?.[0]?.observedGeneration ?? 0) >= generation,
    say: note,
    timeoutSeconds: flags.waitTimeout,
  });
  if (end === "deleted") throw new Error("the policy was deleted before the daemon had applied it");
  if (end !== "done") {
    note(`The policy ${word}s ${name}, but is not applied yet. Is the daemon running, with the module peering?`);
    return end === "interrupted" ? INTERRUPTED_EXIT_CODE : 1;
  }

  const { spec, status } = (await offers.get(name)) ?? {};
  if (!spec?.offer || !status?.phase) {
    print([`${name} has made no offer yet; the policy will ${word} it`]);
    return 0;
  }
  print([`${name} is ${status.phase}: ${status.virtualNode ? `its node is ${status.virtualNode}` : status.message}`]);
  return word === "accept" && status.phase !== "Accepted" ? 1 : 0;
}

async function targetOf({ client }: Context, provider: string): Promise<ClusterTarget | undefined> {
  const target = await client.resource(clusterTargets).get(peerTargetName(provider));
  return target?.metadata.labels?.[PEER_LABEL] === provider ? target : undefined;
}

async function warnOfEvictions(context: Context, name: string, flags: AnswerFlags): Promise<void> {
  const lines = [
    ...(await evictionLines(context.client, nodeNameOf({ metadata: { name: peerTargetName(name) } }))),
    flags.force
      ? "With --force, no disruption budget is honoured."
      : "Disruption budgets are honoured while the node drains, by default for 5 minutes. --force does not wait.",
  ];
  if (flags.yes || !isInteractive()) note(...lines);
  else await confirm(`Refuse ${name}, and evict the pods that context ${context.name} runs there?`, lines);
}

/** It is deleted here too, so that the annotation cannot outlast this refusal and force a later one. */
async function force({ client }: Context, { metadata: { name, uid } }: ClusterTarget): Promise<void> {
  const targets = client.resource(clusterTargets);
  await targets.delete(name, { uid });
  const patch = { metadata: { uid, annotations: { [DRAIN_ANNOTATION]: "0" } } };
  await targets.patch(name, patch).catch(ignoreNotFound);
}

/** By compare-and-swap, so that two operators at once lose neither's answer. */
async function editPolicy({ client, hint }: Context, word: Answer, sender: Sender): Promise<AdvertisementPolicy> {
  const policies = client.resource(advertisementPolicies);
  for (let attempt = 1; ; attempt++) {
    const stored = await policies.get(POLICY_NAME);
    const policy: AdvertisementPolicy = { metadata: { name: POLICY_NAME }, ...stored };
    try {
      policy.spec = withAnswer(policy, word, sender);
    } catch (error) {
      const cure = hint(`kubectl edit advertisementpolicy ${POLICY_NAME}`);
      throw new Error(`the policy is unchanged, because of its ${messageOf(error)}; run \`${cure}\``);
    }
    if (stored && isDeepStrictEqual(stored, policy)) return stored;
    try {
      return await (stored ? policies.update(policy) : policies.create(policy));
    } catch (error) {
      if (!isConflict(error) || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}
