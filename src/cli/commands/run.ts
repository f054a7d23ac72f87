import { type Command, Option } from "commander";
import { COMMAND_DEFAULTS, type CommandSpec, METHODS } from "../../api/cluster-controller.ts";
import { urlProblem } from "../../api/request-url.ts";
import { bodyText } from "../../commands/body-text.ts";
import { MAX_BODY_BYTES } from "../../commands/command.ts";
import { commandOf } from "../../commands/origin/plan.ts";
import { fitsInAFrame } from "../../messaging/parcel.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { oneOf, SELECTOR_HELP } from "../arguments.ts";
import { withBody } from "../carrier.ts";
import { addCommandFlags, type CommandFlags, commandSpec, secretSourceOption } from "../command-flags.ts";
import { inContext } from "../context.ts";
import { readInput } from "../input.ts";
import { randomName } from "../naming.ts";
import { examples, type Finish } from "../subcommand.ts";
import { submit } from "../submit.ts";

interface RunFlags extends CommandFlags {
  body?: string;
  bodyFile?: string;
  bodyFrom?: CommandSpec["bodyFrom"];
  contentType?: string;
  destination?: string;
}

export function define(command: Command, finish: Finish): void {
  command
    .summary("send one HTTP request to each selected cluster")
    .description(
      "Creates a ClusterController, shows its progress, and prints the results. A body that holds a Secret travels in one. " +
        "A --name that is taken is refused, so that no request is sent twice. Ctrl-C leaves it running.",
    )
    .usage("[flags] [SELECTOR] METHOD URL")
    .argument("[SELECTOR]", `${SELECTOR_HELP}; optional with -l`)
    .argument("[METHOD]", METHODS.join(", "))
    .argument("[URL]", "a path on each cluster's API server or shim")
    .allowExcessArguments()
    .addOption(new Option("--body <text>", "the request's body").conflicts("bodyFile"))
    .option("--body-file <file>", "read the body from a file, or from stdin with -")
    .addOption(secretSourceOption("--body-from", "the body").conflicts(["body", "bodyFile"]))
    .option("--content-type <type>", "the body's media type (default: from the method and the body's shape)")
    .option("--destination <name>", `anything but ${COMMAND_DEFAULTS.destination} needs a shim`);
  addCommandFlags(command, COMMAND_DEFAULTS.timeoutSeconds)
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
      const { body, ...spec } = await specOf(command.args, flags);
      const metadata = { name: flags.name ?? randomName("run") };
      const submission = withBody({ metadata, spec }, body, flags.daemonNamespace);
      finish(await inContext(flags, (context) => submit(context, submission, flags)));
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
  const { bodyFrom, contentType, destination } = flags;
  const request = { method: oneOf("the method", METHODS, method), url, bodyFrom, contentType, destination };
  const spec = commandSpec(words.at(-3), request, flags);
  const problem = urlProblem(url);
  if (problem) throw new UsageError(problem);
  const whole = { ...spec, body: flags.bodyFile === undefined ? flags.body : await readBody(flags.bodyFile, spec) };
  if (fitsInAFrame(JSON.stringify(commandOf(whole)))) return whole;
  throw new UsageError("the body is too large to send once its quotes and control characters are escaped");
}

async function readBody(file: string, spec: CommandSpec): Promise<string> {
  const bytes = await readInput(file, MAX_BODY_BYTES);
  const command = commandOf(spec);
  try {
    return bodyText(bytes, command);
  } catch (error) {
    throw new UsageError(`cannot use --body-file ${file}: ${messageOf(error)}`);
  }
}
