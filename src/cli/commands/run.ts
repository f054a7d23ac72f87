import { isUtf8 } from "node:buffer";
import { randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import { type Command, Option } from "commander";
import { clusters } from "../../api/cluster.ts";
import {
  type ClusterController,
  COMMAND_DEFAULTS,
  type CommandSpec,
  clusterControllers,
  commandSpecSchema,
  METHODS,
} from "../../api/cluster-controller.ts";
import { urlProblem } from "../../api/request-url.ts";
import { compileSelector } from "../../api/selector.ts";
import { isConflict } from "../../kube/errors.ts";
import { formatDuration } from "../../runtime/duration.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import {
  commandName,
  type LabelFlags,
  labelsOption,
  oneOf,
  SELECTOR_HELP,
  seconds,
  selectorSpec,
} from "../arguments.ts";
import { addContextFlags, type Context, type ContextFlags, inContext } from "../context.ts";
import { type FollowFlags, follow, noteHowToFollow, waitTimeoutOption } from "../follow.ts";
import { type OutputFlags, outputOption, printData } from "../output.ts";
import { report, writes } from "../report.ts";
import { examples, type Finish } from "../subcommand.ts";
import { confirm, isInteractive, nameList, note, print } from "../terminal.ts";
import { memberOf } from "../tree-view.ts";

const MAX_BODY_BYTES = 1024 * 1024;

interface RunFlags extends ContextFlags, OutputFlags, LabelFlags, FollowFlags {
  body?: string;
  bodyFile?: string;
  contentType?: string;
  destination?: string;
  timeout?: number;
  deadline?: number;
  whenOffline?: CommandSpec["whenOffline"];
  suspend?: boolean;
  ttl?: number;
  name?: string;
  wait: boolean;
  yes?: boolean;
}

export function define(command: Command, finish: Finish): void {
  const timeout = formatDuration(COMMAND_DEFAULTS.timeoutSeconds * 1000);
  const deadline = formatDuration(COMMAND_DEFAULTS.deadlineSeconds * 1000);
  command
    .summary("send one HTTP request to each selected cluster")
    .description("Creates a ClusterController, shows its progress, and prints the results. Ctrl-C leaves it running.")
    .usage("[flags] [SELECTOR] METHOD URL")
    .argument("[SELECTOR]", `${SELECTOR_HELP}; optional with -l`)
    .argument("[METHOD]", METHODS.join(", "))
    .argument("[URL]", "a path on each cluster's API server or shim")
    .allowExcessArguments()
    .addOption(labelsOption())
    .addOption(new Option("--body <text>", "the request's body").conflicts("bodyFile"))
    .option("--body-file <file>", "read the body from a file, or from stdin with -")
    .option("--content-type <type>", "the body's media type (default: from the method and the body's shape)")
    .option("--destination <name>", `anything but ${COMMAND_DEFAULTS.destination} needs a shim`)
    .option("--timeout <duration>", `for one cluster's request (default: ${timeout})`, seconds)
    .option("--deadline <duration>", `after it, no cluster begins the command (default: ${deadline})`, seconds)
    .option("--when-offline <policy>", "Wait for an offline cluster (the default), or Skip it", (text) =>
      oneOf("--when-offline", ["Wait", "Skip"], text),
    )
    .option("--suspend", "create it suspended, and do not wait")
    .option("--ttl <duration>", "delete it this long after it completes (default: keep it)", seconds)
    .option("--name <name>", "the ClusterController's name (default: a random one)", commandName)
    .option("--no-wait", "print its name and return at once")
    .addOption(waitTimeoutOption())
    .option("-y, --yes", "do not ask before a write to several clusters")
    .addOption(outputOption());
  addContextFlags(command)
    .addHelpText(
      "after",
      examples({
        "Ask every cluster for its version": "run '*' GET /version",
        "Check the edge clusters that are online": "run -l tier=edge GET /readyz --when-offline Skip",
        "Create a namespace everywhere below eu": `run 'eu/**' POST /api/v1/namespaces --body '{"metadata":{"name":"shop"}}'`,
      }),
    )
    .action(async () => {
      const flags = command.opts<RunFlags>();
      const spec = await specOf(command.args, flags);
      const name = flags.name ?? `run-${randomBytes(4).toString("hex")}`;
      finish(await inContext(flags, (context) => run(context, { metadata: { name }, spec }, flags)));
    });
}

async function specOf(words: readonly string[], flags: RunFlags): Promise<CommandSpec> {
  if (words.length > 3) {
    throw new UsageError(
      "run takes SELECTOR METHOD URL; quote the selector, as in '*', so that the shell leaves it alone",
    );
  }
  if (words.length < (flags.labels === undefined ? 3 : 2)) {
    throw new UsageError("run takes SELECTOR METHOD URL, as in: clustercontroller run '*' GET /version");
  }
  const [method = "", url = ""] = words.slice(-2);
  const spec: CommandSpec = {
    ...selectorSpec(words.at(-3), flags),
    method: oneOf("the method", METHODS, method),
    url,
    contentType: flags.contentType,
    destination: flags.destination,
    timeoutSeconds: flags.timeout,
    deadlineSeconds: flags.deadline,
    whenOffline: flags.whenOffline,
    suspend: flags.suspend,
    ttlSecondsAfterFinished: flags.ttl,
  };
  compileSelector(spec);
  const [issue] = commandSpecSchema.safeParse(spec).error?.issues ?? [];
  const problem = urlProblem(url) ?? (issue && `${issue.path.join(".")}: ${issue.message}`);
  if (problem) throw new UsageError(problem);
  return { ...spec, body: flags.bodyFile === undefined ? flags.body : await readBody(flags.bodyFile) };
}

async function readBody(file: string): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of file === "-" ? process.stdin : createReadStream(file)) {
      bytes += chunk.length;
      if (bytes > MAX_BODY_BYTES) throw new Error("it is larger than the limit of 1 MiB");
      chunks.push(chunk);
    }
  } catch (error) {
    throw new UsageError(`cannot use --body-file ${file}: ${messageOf(error)}`);
  }
  const body = Buffer.concat(chunks);
  if (!isUtf8(body)) throw new UsageError(`cannot use --body-file ${file}: a body must be UTF-8 text`);
  return body.toString();
}

async function run(context: Context, command: ClusterController, flags: RunFlags): Promise<number> {
  const { name } = command.metadata;
  if (writes(command) && !flags.yes && isInteractive()) await confirmWrite(context, command.spec);
  const write = (): Promise<ClusterController> => create(context, command);

  if (flags.wait && !flags.suspend) {
    const outcome = await follow(context, name, { write, waitTimeout: flags.waitTimeout });
    if (typeof outcome === "number") return outcome;
    return report(context, outcome, { output: flags.output, brief: Boolean(process.stdout.isTTY) });
  }

  const created = await write();
  if (flags.output) printData(created, flags.output);
  else print([name]);
  noteHowToFollow(context, name, `Created ${name}${flags.suspend ? ", suspended" : ""}.`);
  if (flags.suspend) {
    note(`  resume it:  ${context.hint(`kubectl patch ccs ${name} --type merge -p '{"spec":{"suspend":false}}'`)}`);
  }
  return 0;
}

async function create({ client }: Context, command: ClusterController): Promise<ClusterController> {
  try {
    return await client.resource(clusterControllers).create(command);
  } catch (error) {
    if (!isConflict(error)) throw error;
    throw new Error(`a command named ${command.metadata.name} exists; choose another --name, or delete that one first`);
  }
}

async function confirmWrite({ client, name }: Context, spec: CommandSpec): Promise<void> {
  const selector = compileSelector(spec);
  const members = (await client.resource(clusters).list()).map(memberOf);
  const names = members
    .filter((member) => member.phase !== "Revoked" && selector.matches(member))
    .map(({ name }) => name);
  if (names.length < 2) return;
  note(`${spec.method} ${spec.url}`, `on ${nameList(names, 12)} (context ${name})`);
  await confirm(`Write to ${names.length} clusters?`);
}
