import { type Command, InvalidArgumentError, Option } from "commander";
import {
  COMMAND_DEFAULTS,
  type CommandSpec,
  commandSpecSchema,
  LONG_TIMEOUT_SECONDS,
} from "../api/cluster-controller.ts";
import { BATCH_SIZE, MAX_FAILURES, type Rollout } from "../api/rollout.ts";
import { compileSelector } from "../api/selector.ts";
import { formatDuration } from "../runtime/duration.ts";
import { UsageError } from "../runtime/errors.ts";
import {
  commandName,
  countOrPercent,
  type LabelFlags,
  labelsOption,
  oneOf,
  seconds,
  selectorSpec,
} from "./arguments.ts";
import { addContextFlags, type ContextFlags, namespaceOption } from "./context.ts";
import { type FollowFlags, waitTimeoutOption } from "./follow.ts";
import { type OutputFlags, outputOption } from "./output.ts";

/** Nobody will look for a command by a random name, and an origin must not fill up with them. */
const UNNAMED_TTL_SECONDS = 7 * 86_400;

/** What `run` and `apply` have in common. */
export interface CommandFlags extends ContextFlags, OutputFlags, LabelFlags, FollowFlags {
  dryRun?: boolean;
  timeout?: number;
  deadline?: number;
  whenOffline?: CommandSpec["whenOffline"];
  batchSize?: Rollout["batchSize"];
  maxFailures?: Rollout["maxFailures"];
  pause?: number;
  waitForReady?: boolean;
  suspend?: boolean;
  ttl?: number;
  name?: string;
  wait: boolean;
  yes?: boolean;
  daemonNamespace: string;
}

export function addCommandFlags(command: Command, timeoutSeconds: number): Command {
  const [timeout, readyTimeout, deadline] = [
    timeoutSeconds,
    LONG_TIMEOUT_SECONDS.waitForReady,
    COMMAND_DEFAULTS.deadlineSeconds,
  ].map((amount) => formatDuration(amount * 1000));
  command
    .addOption(labelsOption())
    .option("--dry-run", "have each API server check the write, and change nothing")
    .option(
      "--timeout <duration>",
      `for one cluster (default: ${timeout}; ${readyTimeout} with --wait-for-ready)`,
      seconds,
    )
    .option("--deadline <duration>", `after it, no cluster begins the command (default: ${deadline})`, seconds)
    .option("--when-offline <policy>", "Wait for an offline cluster (the default), or Skip it", (text) =>
      oneOf("--when-offline", ["Wait", "Skip"], text),
    )
    .option("--batch-size <n|n%>", "go in waves of this many clusters, by name", countOrPercent(BATCH_SIZE, 1))
    .option(
      "--max-failures <n|n%>",
      "halt the waves once more have failed (default: 0)",
      countOrPercent(MAX_FAILURES, 0),
    )
    .option("--pause <duration>", "wait this long between two waves", seconds)
    .option(
      "--wait-for-ready",
      "succeed only once workloads have rolled out, Jobs have completed, and all else is healthy",
    )
    .option("--suspend", "create it suspended, and do not wait")
    .option("--ttl <duration>", "delete it this long after it completes (default: 7d; with --name, keep it)", seconds)
    .option("--name <name>", "the ClusterController's name (default: a random one)", commandName)
    .option("--no-wait", "print its name and return at once")
    .addOption(waitTimeoutOption())
    .option("-y, --yes", "do not ask before a write to several clusters")
    .addOption(namespaceOption("--daemon-namespace"))
    .addOption(outputOption());
  return addContextFlags(command);
}

/** The request, with what the flags add to it. Throws a UsageError if the API server would refuse it. */
export function commandSpec(selector: string | undefined, request: CommandSpec, flags: CommandFlags): CommandSpec {
  const { batchSize, maxFailures, pause: pauseSeconds, waitForReady } = flags;
  // Without waves every cluster would begin at once, which is the opposite of what these two ask for.
  if (batchSize === undefined && (pauseSeconds !== undefined || maxFailures !== undefined)) {
    throw new UsageError("--pause and --max-failures act between waves; add --batch-size, such as 10%");
  }
  const spec: CommandSpec = {
    ...selectorSpec(selector, flags),
    ...request,
    dryRun: flags.dryRun,
    timeoutSeconds: flags.timeout,
    deadlineSeconds: flags.deadline,
    whenOffline: flags.whenOffline,
    rollout: batchSize || waitForReady ? { batchSize, maxFailures, pauseSeconds, waitForReady } : undefined,
    suspend: flags.suspend,
    ttlSecondsAfterFinished: flags.ttl ?? (flags.name === undefined ? UNNAMED_TTL_SECONDS : undefined),
  };
  compileSelector(spec);
  const [issue] = commandSpecSchema.safeParse(spec).error?.issues ?? [];
  if (issue) throw new UsageError(`${issue.path.join(".")}: ${issue.message}`);
  return spec;
}

/** `--body-from` and `--manifests-from`. */
export function secretSourceOption(flag: string, what: string): Option {
  return new Option(`${flag} <secret/key>`, `take ${what} from a Secret in the daemon's namespace`).argParser(
    (text: string): CommandSpec["bodyFrom"] => {
      const [, name, key] = /^([^/]+)\/([-.\w]+)$/.exec(text) ?? [];
      if (!name || !key) throw new InvalidArgumentError("Give a Secret and its key, such as settings/body.json.");
      return { secretKeyRef: { name, key } };
    },
  );
}
