import { isDeepStrictEqual } from "node:util";
import type { Command } from "commander";
import { advertisements } from "../../api/advertisement.ts";
import { type AdvertisementPolicy, advertisementPolicies, POLICY_NAME } from "../../api/peering.ts";
import { isConflict } from "../../kube/errors.ts";
import { type Answer, type Sender, withAnswer } from "../../peering/consumer/policy-edit.ts";
import { messageOf } from "../../runtime/errors.ts";
import { durationOption, oneClusterName } from "../arguments.ts";
import { addContextFlags, type Context, type ContextFlags, inContext } from "../context.ts";
import { type OutputFlags, outputOption, printData } from "../output.ts";
import { offerLines, readOffers } from "../peer-view.ts";
import { confirm, isInteractive } from "../question.ts";
import { examples, type Finish } from "../subcommand.ts";
import { note, print } from "../terminal.ts";
import { INTERRUPTED_EXIT_CODE, waitFor } from "../wait.ts";

const MAX_ATTEMPTS = 20;

interface AnswerFlags extends ContextFlags {
  waitTimeout: number;
  yes?: boolean;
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
    ["refuse", "refuse a cluster's offer; the pods that run under it are deleted", "Stop using paris"],
  ] as const;
  for (const [word, description, purpose] of answers) {
    const subcommand = command
      .command(word)
      .description(description)
      .argument("<CLUSTER>", "the provider's name", oneClusterName)
      .addOption(durationOption("--wait-timeout", "how long to wait for the daemon, in case it is down", 30));
    if (word === "refuse") subcommand.option("-y, --yes", "do not ask before giving up an accepted offer");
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
  if (word === "refuse" && phase === "Accepted" && !flags.yes && isInteractive()) {
    await confirm(`Refuse ${name}, and end the pods that context ${context.name} runs there?`);
  }
  const { generation = 0 } = (await editPolicy(context, word, { name, path })).metadata;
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
